# @package _global_
# The size and speed of the four semantic networks, at full size whatever the budget.
experiment:
  name: table11
  measure: true

hydra:
  sweeper:
    params:
      task: semseg
      model: pointnet,pointnet2,pointsift,octant_cnn
