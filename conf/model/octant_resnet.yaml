# Ours. A stage's widths are those of its octant convolutions and of its output.
name: octant_resnet
_target_: octant_cnn.models.backbones.octant_resnet.Encoder
cpu_widest: 512

cls:
  encoder:
    stem_widths: [64, 128]
    stages:
      - {widths: [64, 256], points: 512, radius: 0.14, neighbors: 24, blocks: 1}
      - {widths: [128, 384], points: 128, radius: 0.28, neighbors: 16, blocks: 2}
      - {widths: [384, 1024]}
  head_widths: [512]
  dropout: [0.5]

partseg:
  encoder: ${model.cls.encoder}
  decoder_widths: [[256], [256, 128], [128]]
  head_widths: [128]
  dropout: [0.5]

semseg:
  encoder:
    stem_widths: [32, 64]
    stages:
      - {widths: [32, 128], points: 1024, radius: 0.1, neighbors: 24, blocks: 1}
      - {widths: [64, 192], points: 256, radius: 0.2, neighbors: 16, blocks: 2}
      - {widths: [128, 256], points: 64, radius: 0.4, neighbors: 16, blocks: 2}
      - {widths: [128, 512], points: 16, radius: 0.8, neighbors: 16, blocks: 1}
  decoder_widths: [[256], [256], [128], [128]]
  head_widths: [128]
  dropout: [0.5]

det:
  mask:
    encoder:
      stem_widths: [64, 64]
      stages:
        - {widths: [64, 128], points: 128, radius: 0.4, neighbors: 32, blocks: 1}
        - {widths: [128, 256], points: 32, radius: 0.8, neighbors: 16, blocks: 2}
        - {widths: [256, 512]}
    decoder_widths: [[128], [128], [128]]
    head_widths: [128]
    dropout: [0.3]
  box:
    encoder: ${model.det.mask.encoder}
    head_widths: [512, 256]
