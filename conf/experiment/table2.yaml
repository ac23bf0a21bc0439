# @package _global_
# The four models on ShapeNetPart.
experiment:
  name: table2

hydra:
  sweeper:
    params:
      task: partseg
      model: pointnet,pointnet2,pointsift,octant_cnn
