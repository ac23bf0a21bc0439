# The authors' training, except that the test set picks no epoch.
defaults:
  - _self_
  - paper@_here_: ${task}

name: paper
optimizer: adamw  # without weight decay, it is Adam
weight_decay: 0.0
label_smoothing: 0.0
t_net: true
offset_gain: null
initialization: he
batch_norm_epsilon: 0.001
dither: 0.001  # ours: breaks exact coordinate ties, in training and in evaluation
train_on_val: false
voting: false
schedule:
  kind: steps
