budget:
  width_scale: 1.0
  cls: {epochs: 23}
model:
  cls:
    encoder:
      stages:
        - {widths: [32, 64], points: 512, radius: 0.15, neighbors: 16}
        - {widths: [64, 128], points: 256, radius: 0.225, neighbors: 16}
        - {widths: [128, 256], points: 128, radius: 0.3375, neighbors: 8}
        - {widths: [256, 512], points: 64, radius: 0.5062, neighbors: 8}
        - {widths: [512, 512]}
