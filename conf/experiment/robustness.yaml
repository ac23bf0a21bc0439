# @package _global_
# Classifiers on corrupted test shapes. Weights that the same settings have trained are reused.
experiment:
  title: Clean accuracy

test:
  robustness: true

hydra:
  sweeper:
    params:
      task: cls
      model: pointnet2,dgcnn,pointnext,octant_resnet
