name: dgcnn
_target_: octant_cnn.models.backbones.dgcnn.Encoder
cpu_widest: 256
classifier_neighbors: {cpu: 10}  # by budget

cls:
  encoder:
    edge_widths: [[64], [64], [128], [256]]
    global_widths: [1024]
    neighbors: ${oc.select:model.classifier_neighbors.${budget.name},20}
    mean_pooling: true
  head_widths: [512, 256]
  dropout: [0.5, 0.5]

partseg:
  encoder:
    t_net: true
    t_net_widths: [64, 128, 1024, 512, 256]
    edge_widths: [[64, 64], [64, 64], [64]]
    global_widths: [1024]
    neighbors: 40
  decoder_widths: [[]]
  head_widths: [256, 256, 128]
  dropout: [0.5, 0.5, 0.0]

semseg:
  encoder:
    edge_widths: [[64, 64], [64, 64], [64]]
    global_widths: [1024]
    neighbors: 20
  decoder_widths: [[]]
  head_widths: [512, 256]
  dropout: [0.0, 0.5]

det:
  mask: ${model.semseg}
  box:
    encoder: ${model.cls.encoder}
    head_widths: [512, 256]
