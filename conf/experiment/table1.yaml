# @package _global_
# The four models on ModelNet40.
experiment:
  name: table1

hydra:
  sweeper:
    params:
      task: cls
      model: pointnet,pointnet2,pointsift,octant_cnn
