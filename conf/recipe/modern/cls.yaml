weight_decay: 0.1
label_smoothing: 0.2
augment:
  resample: true
  mirror: true
  scale: [0.87, 1.15]
  scale_axes_apart: true
  shift: 0.05
