# @package _global_
# The parts of a block, and voting.
experiment:
  name: table5

hydra:
  sweeper:
    params:
      task: cls
      ablation: '[no_fusion,no_voting],[no_residual,no_voting],no_voting,none'
