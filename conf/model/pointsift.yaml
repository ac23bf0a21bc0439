# Only the semantic network is its authors'. The others are PointNet++ with units added.
name: pointsift
_target_: octant_cnn.models.backbones.pointsift.Encoder
cpu_widest: 512  # gives the classifier about Octant-CNN's cost at budget=cpu

cls:
  encoder:
    t_net_widths: [64, 128, 1024, 512, 256]  # for ablation=t_net
    xyz_features: true
    offset_gain: ${recipe.offset_gain}
    stages:
      - {unit_widths: [64], unit_radius: 0.2, widths: [64, 64, 128], points: 512, radius: 0.2, neighbors: 32}
      - {unit_widths: [128], unit_radius: 0.4, widths: [128, 128, 256], points: 128, radius: 0.4, neighbors: 64}
      - {unit_widths: [256], unit_radius: 0.8, widths: [256, 512, 1024]}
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
      - {unit_widths: [64], unit_radius: 0.1, widths: [64, 128], points: 1024, radius: 0.1, neighbors: 32}
      - {unit_widths: [128], unit_radius: 0.25, widths: [128, 256], points: 256, radius: 0.2, neighbors: 32, decoder_units: 2}
      - {unit_widths: [256, 512], unit_radius: 0.5, widths: [512, 512], points: 64, radius: 0.4, neighbors: 32, decoder_units: 3, decoder_parallel: true}
  decoder_widths: [[512, 512], [256, 256], [128, 128, 128]]
  head_widths: [128]
  dropout: [0.5]

det:
  mask:
    encoder:
      offset_gain: ${recipe.offset_gain}
      stages:
        - unit_widths: [64]
          unit_radius: 0.4
          widths: [64, 64, 128]
          points: 128
          radius: 0.4
          neighbors: 64
          more_scales:
            - {widths: [32, 32, 64], radius: 0.2, neighbors: 32}
            - {widths: [64, 96, 128], radius: 0.8, neighbors: 128}
        - unit_widths: [320]
          unit_radius: 0.8
          widths: [128, 128, 256]
          points: 32
          radius: 0.8
          neighbors: 64
          more_scales:
            - {widths: [64, 64, 128], radius: 0.4, neighbors: 64}
            - {widths: [128, 128, 256], radius: 1.6, neighbors: 128}
        - {unit_widths: [640], unit_radius: 1.6, widths: [128, 256, 1024]}
    decoder_widths: [[128, 128], [128, 128], [128, 128]]
    head_widths: [128]
    dropout: [0.3]
  box:
    encoder:
      xyz_features: true
      offset_gain: ${recipe.offset_gain}
      stages:
        - {unit_widths: [64], unit_radius: 0.2, widths: [64, 64, 128], points: 128, radius: 0.2, neighbors: 64}
        - {unit_widths: [128], unit_radius: 0.4, widths: [128, 128, 256], points: 32, radius: 0.4, neighbors: 64}
        - {unit_widths: [256], unit_radius: 0.8, widths: [256, 256, 512]}
    head_widths: [512, 256]
