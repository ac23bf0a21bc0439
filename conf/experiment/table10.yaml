# @package _global_
# Rotated test shapes. Each network is trained once.
experiment:
  name: table10
  skip: [{model: octant_cnn, ablation: t_net}]

hydra:
  sweeper:
    params:
      task: cls
      model: pointsift,octant_cnn
      ablation: no_voting,[no_voting,turn_30],[no_voting,turn_60],[no_voting,turn_90],[no_voting,turn_180],[t_net,no_voting],[t_net,no_voting,turn_30],[t_net,no_voting,turn_60],[t_net,no_voting,turn_90],[t_net,no_voting,turn_180]
