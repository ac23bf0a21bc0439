# Ours, tuned on validation data: Muon, a warm-up and a cosine decay.
defaults:
  - _self_
  - modern@_here_: ${task}

name: modern
optimizer: muon
learning_rate: 0.006
weight_decay: 0.05
t_net: false  # Octant-CNN's; aligned shapes do not need one
offset_gain: 2.0  # offsets are multiplied by this over their stage's radius
initialization: xavier
batch_norm_epsilon: 1.0e-5
dither: 0.001  # breaks exact coordinate ties, in training and in evaluation
train_on_val: true
voting: true
schedule:
  kind: cosine
  warm_up: 0.1  # of all steps
