learning_rate: 0.001
schedule:
  factor: 0.5
  rate_every: 300000  # samples
  momentum_every: 300000
  samples: 1600000  # a run that sees fewer compresses the schedule
augment: {}
