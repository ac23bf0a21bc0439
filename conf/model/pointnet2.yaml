name: pointnet2
_target_: octant_cnn.models.backbones.pointnet2.Encoder
cpu_widest: 512  # gives the classifier about Octant-CNN's cost at budget=cpu

cls:
  encoder:
    offset_gain: ${recipe.offset_gain}
    stages:
      - {widths: [64, 64, 128], points: 512, radius: 0.2, neighbors: 32}
      - {widths: [128, 128, 256], points: 128, radius: 0.4, neighbors: 64}
      - {widths: [256, 512, 1024]}
  head_widths: [512, 256]
  dropout: [0.5, 0.5]

partseg:
  encoder: ${model.cls.encoder}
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

# Frustum PointNets v2.
det:
  mask:
    encoder:
      offset_gain: ${recipe.offset_gain}
      stages:
        - widths: [64, 64, 128]
          points: 128
          radius: 0.4
          neighbors: 64
          more_scales:
            - {widths: [32, 32, 64], radius: 0.2, neighbors: 32}
            - {widths: [64, 96, 128], radius: 0.8, neighbors: 128}
        - widths: [128, 128, 256]
          points: 32
          radius: 0.8
          neighbors: 64
          more_scales:
            - {widths: [64, 64, 128], radius: 0.4, neighbors: 64}
            - {widths: [128, 128, 256], radius: 1.6, neighbors: 128}
        - {widths: [128, 256, 1024]}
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
