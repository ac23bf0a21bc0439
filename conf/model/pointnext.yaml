# PointNeXt-S.
name: pointnext
_target_: octant_cnn.models.backbones.pointnext.Encoder
cpu_widest: 256

cls:
  encoder:
    stem_widths: [32]
    stages:
      - {widths: [32, 64], points: 512, radius: 0.15, neighbors: 32}
      - {widths: [64, 128], points: 256, radius: 0.225, neighbors: 32}
      - {widths: [128, 256], points: 128, radius: 0.3375, neighbors: 32}
      - {widths: [256, 512], points: 64, radius: 0.5062, neighbors: 32}
      - {widths: [512, 512]}
  head_widths: [512, 256]
  dropout: [0.5, 0.5]

partseg:
  encoder:
    stem_widths: [32]
    stages:
      - {widths: [32, 32, 64], points: 1024, radius: 0.1, neighbors: 32}
      - {widths: [64, 64, 128], points: 512, radius: 0.25, neighbors: 32}
      - {widths: [128, 128, 256], points: 256, radius: 0.625, neighbors: 32}
      - {widths: [256, 256, 512], points: 128, radius: 1.5625, neighbors: 32}
  decoder_widths: [[256, 256], [128, 128], [64, 64], [32, 32]]
  head_widths: [96]
  dropout: [0.5]

semseg:
  encoder:
    stem_widths: [32]
    stages:
      - {widths: [32, 64], points: 1024, radius: 0.1, neighbors: 32}
      - {widths: [64, 128], points: 256, radius: 0.2, neighbors: 32}
      - {widths: [128, 256], points: 64, radius: 0.4, neighbors: 32}
      - {widths: [256, 512], points: 16, radius: 0.8, neighbors: 32}
  decoder_widths: [[256, 256], [128, 128], [64, 64], [32, 32]]
  head_widths: [32]
  dropout: [0.5]

det:
  mask:
    encoder:
      stem_widths: [32]
      stages:
        - {widths: [64, 128], points: 128, radius: 0.4, neighbors: 32}
        - {widths: [128, 256], points: 32, radius: 0.8, neighbors: 32}
        - {widths: [256, 512]}
    decoder_widths: [[128, 128], [128, 128], [128, 128]]
    head_widths: [128]
    dropout: [0.3]
  box:
    encoder: ${model.det.mask.encoder}
    head_widths: [512, 256]
