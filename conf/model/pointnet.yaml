name: pointnet
_target_: octant_cnn.models.backbones.pointnet.Encoder
cpu_widest: 512  # gives the classifier about Octant-CNN's cost at budget=cpu

cls:
  encoder:
    widths: [64, 64, 64, 128, 1024]
    t_net: true
    t_net_widths: [64, 128, 1024, 512, 256]
    feature_t_net_after: 1
  head_widths: [512, 256]
  dropout: [0.0, 0.3]

partseg:
  encoder:
    widths: [64, 128, 128, 512, 2048]
    skips: [0, 1, 2, 3, 4]
    t_net: true
    t_net_widths: [64, 128, 1024, 512, 256]
    feature_t_net_after: 2
  decoder_widths: [[]]
  head_widths: [256, 256, 128]
  dropout: [0.2, 0.2, 0.0]

semseg:
  encoder:
    widths: [64, 64, 64, 128, 1024]
    summary_widths: [256, 128]
    skips: [4]
  decoder_widths: [[]]
  head_widths: [512, 256]
  dropout: [0.0, 0.3]

# Frustum PointNets v1.
det:
  mask:
    encoder:
      widths: [64, 64, 64, 128, 1024]
      skips: [2]
    decoder_widths: [[]]
    head_widths: [512, 256, 128, 128]
    dropout: [0.0, 0.0, 0.0, 0.5]
  box:
    encoder:
      widths: [128, 128, 256, 512]
    head_widths: [512, 256]
