# @package _global_
# Octant against nearest neighbours. The last three separate their choice from their order.
experiment:
  name: table7

hydra:
  sweeper:
    params:
      task: cls
      ablation: knn,none,knn_sorted,[knn,mlp],mlp
