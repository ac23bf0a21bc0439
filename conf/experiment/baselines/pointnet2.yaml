budget:
  cls: {epochs: 40}
model:
  cls:
    encoder:
      stages:
        - {widths: [64, 64, 128], points: 512, radius: 0.2, neighbors: 16}
        - {widths: [128, 128, 256], points: 128, radius: 0.4, neighbors: 24}
        - {widths: [256, 512, 1024]}
