learning_rate: 0.001
label_smoothing: 0.2
voting: true
schedule:
  factor: 0.7
  rate_every: 196800  # samples
  momentum_every: 196800
  samples: 2469840  # a run that sees fewer compresses the schedule
augment:
  turn: any
  tilt: 0.06
  scale: [0.8, 1.25]
  shift: 0.1
  jitter: 0.01
