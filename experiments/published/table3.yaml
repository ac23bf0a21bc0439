# Table 3 of Xu, Shuai and Liu (2021), DOI 10.16383/j.aas.c200080, as printed.
title: Semantic segmentation over six folds, IoU (%)
task: semseg
data: S3DIS
join: folds
folds: [1, 2, 3, 4, 5, 6]
per_class: test/iou/
baseline: Octant-CNN
columns:
  - {label: mIoU, key: test/miou}
  - {label: oAcc, key: test/oa}
  - {label: ceiling, key: test/iou/ceiling}
  - {label: floor, key: test/iou/floor}
  - {label: wall, key: test/iou/wall}
  - {label: beam, key: test/iou/beam}
  - {label: column, key: test/iou/column}
  - {label: window, key: test/iou/window}
  - {label: door, key: test/iou/door}
  - {label: chair, key: test/iou/chair}
  - {label: table, key: test/iou/table}
  - {label: bookcase, key: test/iou/bookcase}
  - {label: sofa, key: test/iou/sofa}
  - {label: board, key: test/iou/board}
  - {label: clutter, key: test/iou/clutter}
rows:
  - label: PointNet
    model: pointnet
    values: [47.7, 78.6, 88.0, 88.7, 69.3, 42.4, 23.1, 47.5, 51.6, 42.0, 54.1, 38.2, 9.6, 29.4, 35.2]
  - label: PointNet++
    model: pointnet2
    values: [57.3, 83.8, 91.5, 92.8, 74.6, 41.3, 28.1, 54.5, 59.6, 64.6, 58.9, 27.1, 52.0, 52.3, 48.0]
  - label: PointSIFT
    model: pointsift
    values: [55.5, 83.5, 91.1, 91.3, 75.5, 42.0, 24.0, 51.4, 56.6, 60.2, 55.8, 17.0, 50.2, 57.1, 49.9]
  - label: RS-Net
    quoted: true
    values: [56.5, null, 92.5, 92.8, 78.6, 32.8, 34.4, 51.6, 68.1, 59.7, 60.1, 16.4, 50.2, 44.9, 52.0]
  - label: Octant-CNN
    model: octant_cnn
    values: [58.3, 84.6, 92.1, 94.5, 76.3, 48.9, 30.8, 56.9, 62.9, 65.8, 55.5, 28.0, 48.1, 50.3, 48.4]
notes:
  - >-
    A seed's scores come from the sum of its six confusion matrices, which count every point.
  - >-
    The paper's PointSIFT row is its authors' own run of the released code.
claims:
  - text: Octant-CNN beats PointNet
    higher: Octant-CNN
    lower: PointNet
  - text: Octant-CNN beats PointNet++
    higher: Octant-CNN
    lower: PointNet++
  - text: Octant-CNN beats PointSIFT
    higher: Octant-CNN
    lower: PointSIFT
