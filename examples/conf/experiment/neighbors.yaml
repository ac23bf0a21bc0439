# @package _global_
experiment:
  title: Neighbours of each point
  baseline: ablation=none

hydra:
  sweeper:
    params:
      model: edge
      ablation: few_neighbors,none
