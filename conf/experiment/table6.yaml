# @package _global_
# A convolution against a shared layer.
experiment:
  name: table6

hydra:
  sweeper:
    params:
      task: cls
      ablation: mlp,none
