learning_rate: 0.003
schedule:
  factor: 0.5
  rate_every: 337620  # samples
  momentum_every: 675240
  samples: 2796800  # a run that sees fewer compresses the schedule
augment:
  resample: true
