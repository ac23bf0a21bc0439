label_smoothing: 0.1
augment:
  resample: true
  scale: [0.8, 1.25]
  scale_axes_apart: true
  shift: 0.05
