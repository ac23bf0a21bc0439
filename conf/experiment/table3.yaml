# @package _global_
# The four models on the six folds of S3DIS.
experiment:
  name: table3

hydra:
  sweeper:
    params:
      task: semseg
      model: pointnet,pointnet2,pointsift,octant_cnn
      dataset.test_area: 1,2,3,4,5,6
