# @package _global_
# Limits on the search radius.
experiment:
  name: table8

hydra:
  sweeper:
    params:
      task: cls
      ablation: radius_small,radius_medium,radius_large,none
