# Table 1 of Xu, Shuai and Liu (2021), DOI 10.16383/j.aas.c200080, as printed.
title: Classification (%)
task: cls
data: ModelNet40
baseline: Octant-CNN
columns:
  - {label: oAcc, key: test/oa}
  - {label: mAcc, key: test/macc}
rows:
  - label: PointNet
    model: pointnet
    values: [89.2, 86.2]
  - label: PointNet++
    model: pointnet2
    values: [90.7, null]
  - label: PointSIFT
    model: pointsift
    values: [90.2, 86.9]
  - label: SFCNN
    quoted: true
    values: [91.4, null]
  - label: ConvPoint
    quoted: true
    values: [91.8, 88.5]
  - label: ECC
    quoted: true
    values: [87.4, 83.2]
  - label: RGCNN
    quoted: true
    values: [90.5, 87.3]
  - label: PAT
    quoted: true
    values: [91.7, null]
  - label: SCN
    quoted: true
    values: [90.0, 87.6]
  - label: SRN-PointNet++
    quoted: true
    values: [91.5, null]
  - label: JUSTLOOKUP
    quoted: true
    values: [89.5, 86.4]
  - label: Kd-Net
    quoted: true
    values: [91.8, 88.5]
  - label: SO-Net
    quoted: true
    values: [90.9, 87.2]
  - label: Octant-CNN
    model: octant_cnn
    values: [91.9, 88.7]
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
