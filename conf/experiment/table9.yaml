# @package _global_
# The input channels.
experiment:
  name: table9

hydra:
  sweeper:
    params:
      task: cls
      ablation: input_features,input_offset,input_center,none
