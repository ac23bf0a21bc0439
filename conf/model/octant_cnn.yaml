name: octant_cnn
_target_: octant_cnn.models.backbones.octant_cnn.Encoder

cls:
  encoder:
    t_net: ${recipe.t_net}
    t_net_widths: [64, 128, 1024, 512, 256]
    offset_gain: ${recipe.offset_gain}
    stages:
      - {widths: [64, 64, 128], points: 512, radius: 0.2, neighbors: 32}
      - {widths: [128, 128, 256], points: 128, radius: 0.4, neighbors: 64}
      - {widths: [256, 512, 1024]}
  head_widths: [512, 256]
  dropout: [0.5, 0.5]

partseg:
  encoder:
    t_net: ${recipe.t_net}
    t_net_widths: [64, 128, 1024, 128, 128]
    offset_gain: ${recipe.offset_gain}
    stages: ${model.cls.encoder.stages}
  decoder_widths: [[256, 256], [256, 128], [128, 128]]
  head_widths: [128]
  dropout: [0.5]

semseg:
  encoder:
    offset_gain: ${recipe.offset_gain}
    stages:
      - {widths: [32, 32, 64], points: 1024, radius: 0.1, neighbors: 32}
      - {widths: [64, 64, 128], points: 256, radius: 0.2, neighbors: 32}
      - {widths: [128, 128, 256], points: 64, radius: 0.4, neighbors: 32}
      - {widths: [256, 256, 512], points: 16, radius: 0.8, neighbors: 32}
  decoder_widths: [[256, 256], [256, 256], [256, 128], [128, 128, 128]]
  head_widths: [128]
  dropout: [0.5]

det:
  mask:
    encoder:
      offset_gain: ${recipe.offset_gain}
      stages:
        - {widths: [64, 64, 128], points: 128, radius: 0.4, neighbors: 64}
        - {widths: [128, 128, 256], points: 32, radius: 0.8, neighbors: 64}
        - {widths: [256, 256, 512]}
    decoder_widths: [[128, 128], [128, 128], [128, 128]]
    head_widths: [128]
    dropout: [0.3]
  box:
    encoder:
      offset_gain: ${recipe.offset_gain}
      stages:
        - {widths: [64, 64, 128], points: 128, radius: 0.2, neighbors: 64}
        - {widths: [128, 128, 256], points: 32, radius: 0.4, neighbors: 64}
        - {widths: [256, 256, 512]}
    head_widths: [512, 256]
