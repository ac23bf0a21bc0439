learning_rate: 0.001
center_frustums: false
dither: 0.0  # calibrated lidar points have no ties
schedule:
  factor: 0.5
  rate_every: 800000  # samples
  momentum_every: 800000
  samples: 14000000  # a run that sees fewer compresses the schedule
augment: {}  # frustums are always flipped and shifted in depth
