# @package _global_
# The four models on KITTI.
experiment:
  name: table4

hydra:
  sweeper:
    params:
      task: det
      model: pointnet,pointnet2,pointsift,octant_cnn
