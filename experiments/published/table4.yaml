# Table 4 of Xu, Shuai and Liu (2021), DOI 10.16383/j.aas.c200080, as printed.
title: 3D object detection, AP (%)
task: det
data: KITTI val
compared: Car moderate
baseline: Frustum Octant-CNN
columns:
  - {label: Car easy, key: test/Car/3d/R11/easy, digits: 2}
  - {label: Car moderate, key: test/Car/3d/R11/moderate, digits: 2}
  - {label: Car hard, key: test/Car/3d/R11/hard, digits: 2}
  - {label: Pedestrian easy, key: test/Pedestrian/3d/R11/easy, digits: 2}
  - {label: Pedestrian moderate, key: test/Pedestrian/3d/R11/moderate, digits: 2}
  - {label: Pedestrian hard, key: test/Pedestrian/3d/R11/hard, digits: 2}
  - {label: Cyclist easy, key: test/Cyclist/3d/R11/easy, digits: 2}
  - {label: Cyclist moderate, key: test/Cyclist/3d/R11/moderate, digits: 2}
  - {label: Cyclist hard, key: test/Cyclist/3d/R11/hard, digits: 2}
rows:
  - label: Frustum PointNet v1
    model: pointnet
    values: [83.75, 69.37, 62.83, 65.39, 55.32, 48.62, 70.17, 52.87, 48.27]
  - label: Frustum PointNet v2
    model: pointnet2
    values: [83.93, 71.23, 63.72, 64.23, 56.95, 50.15, 74.04, 54.92, 50.53]
  - label: Frustum PointSIFT
    model: pointsift
    values: [71.56, 66.17, 58.97, 63.13, 55.08, 49.05, 70.36, 52.56, 48.53]
  - label: Frustum Geo-CNN
    quoted: true
    values: [85.09, 71.02, 63.38, 69.64, 60.50, 52.88, 75.64, 56.25, 52.54]
  - label: Frustum Octant-CNN
    model: octant_cnn
    values: [85.10, 72.31, 64.46, 67.90, 59.73, 52.44, 76.56, 57.50, 54.26]
notes:
  - >-
    3D average precision at 11 recall points.
claims:
  - text: Frustum Octant-CNN beats Frustum PointNet v1
    higher: Frustum Octant-CNN
    lower: Frustum PointNet v1
  - text: Frustum Octant-CNN beats Frustum PointNet v2
    higher: Frustum Octant-CNN
    lower: Frustum PointNet v2
  - text: Frustum Octant-CNN beats Frustum PointSIFT
    higher: Frustum Octant-CNN
    lower: Frustum PointSIFT
