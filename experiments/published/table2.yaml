# Table 2 of Xu, Shuai and Liu (2021), DOI 10.16383/j.aas.c200080, as printed.
title: Part segmentation, IoU (%)
task: partseg
data: ShapeNetPart
per_class: test/iou/
baseline: Octant-CNN
columns:
  - {label: mIoU, key: test/instance_miou}
  - {label: class mIoU, key: test/class_miou}
  - {label: airplane, key: test/iou/Airplane}
  - {label: bag, key: test/iou/Bag}
  - {label: cap, key: test/iou/Cap}
  - {label: car, key: test/iou/Car}
  - {label: chair, key: test/iou/Chair}
  - {label: earphone, key: test/iou/Earphone}
  - {label: guitar, key: test/iou/Guitar}
  - {label: knife, key: test/iou/Knife}
  - {label: lamp, key: test/iou/Lamp}
  - {label: laptop, key: test/iou/Laptop}
  - {label: motorbike, key: test/iou/Motorbike}
  - {label: mug, key: test/iou/Mug}
  - {label: pistol, key: test/iou/Pistol}
  - {label: rocket, key: test/iou/Rocket}
  - {label: skateboard, key: test/iou/Skateboard}
  - {label: table, key: test/iou/Table}
rows:
  - label: PointNet
    model: pointnet
    values: [83.7, null, 83.4, 78.7, 82.5, 74.9, 89.6, 73.0, 91.5, 85.9, 80.8, 95.3, 65.2, 93.0, 81.2, 57.9, 72.8, 80.6]
  - label: PointNet++
    model: pointnet2
    values: [85.1, null, 82.4, 79.0, 87.7, 77.3, 90.8, 71.8, 91.0, 85.9, 83.7, 95.3, 71.6, 94.1, 81.3, 58.7, 76.4, 82.6]
  - label: PointSIFT
    model: pointsift
    values: [79.0, null, 75.1, 78.4, 81.8, 74.5, 85.2, 64.3, 89.6, 81.9, 77.5, 95.1, 64.0, 93.5, 77.1, 54.2, 70.6, 74.3]
  - label: RGCNN
    quoted: true
    values: [84.3, null, 80.2, 82.8, 92.6, 75.3, 89.2, 73.7, 91.3, 88.4, 83.3, 96.0, 63.9, 95.7, 60.9, 44.6, 72.9, 80.4]
  - label: DGCNN
    quoted: true
    values: [85.1, null, 84.2, 83.7, 84.4, 77.1, 90.9, 78.5, 91.5, 87.3, 82.9, 96.0, 67.8, 93.3, 82.6, 59.7, 75.5, 82.0]
  - label: SCN
    quoted: true
    values: [84.6, null, 83.8, 80.8, 83.5, 79.3, 90.5, 69.8, 91.7, 86.5, 82.9, 96.0, 69.2, 93.8, 82.5, 62.9, 74.4, 80.8]
  - label: Kd-Net
    quoted: true
    values: [82.3, null, 80.1, 74.6, 74.3, 70.3, 88.6, 73.5, 90.2, 87.2, 81.0, 94.9, 57.4, 86.7, 78.1, 51.8, 69.9, 80.3]
  - label: SO-Net
    quoted: true
    values: [84.6, null, 81.9, 83.5, 84.8, 78.1, 90.8, 72.2, 90.1, 83.6, 82.3, 95.2, 69.3, 94.2, 80.0, 51.6, 72.1, 82.6]
  - label: RS-Net
    quoted: true
    values: [84.9, null, 82.7, 86.4, 84.1, 78.2, 90.4, 69.3, 91.4, 87.0, 83.5, 95.4, 66.0, 92.6, 81.8, 56.1, 75.8, 82.2]
  - label: Octant-CNN
    model: octant_cnn
    values: [85.3, null, 83.9, 83.6, 88.3, 79.2, 91.1, 70.8, 91.8, 87.5, 82.9, 95.7, 72.2, 94.5, 83.6, 60.0, 75.5, 81.9]
notes:
  - >-
    mIoU is the mean over shapes, and class mIoU the mean over categories.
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
