# For Tables 1 and 5 to 10 at budget=cpu: the paper's classifier and augmentation, with an
# optimiser and a schedule that converge in a short run.
defaults:
  - modern
  - _self_

name: tables
learning_rate: 0.012
t_net: true
augment:
  turn: any
  tilt: 0.06
  scale: [0.8, 1.25]
  shift: 0.1
  jitter: 0.01
  mirror: false
  scale_axes_apart: false
