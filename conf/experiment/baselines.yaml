# @package _global_
# Our residual octant network against later baselines, each for about 15 minutes of one CPU core.
defaults:
  - _self_
  - optional baselines@_global_: ${model}  # the best of three short validation runs of each
  - override /recipe: modern
  - override /budget: cpu

experiment:
  title: The residual octant network and its baselines
  baseline: model=octant_resnet

points: 1024
model:
  cls:
    thinning: 4

hydra:
  sweeper:
    params:
      task: cls
      model: pointnet2,dgcnn,pointnext,octant_resnet
