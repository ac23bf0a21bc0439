# Table 11 of Xu, Shuai and Liu (2021), DOI 10.16383/j.aas.c200080, as printed.
title: Complexity of the semantic networks
task: semseg
data: 4096 points
join: complexity
columns:
  - {label: parameters (M), key: parameters, scale: 1.0e-6, digits: 2, exact: true}
  - {label: GFLOPs, key: flops, scale: 1.0e-9, digits: 2, exact: true}
  - {label: latency (ms), key: latency_ms, scale: 1}
  - {label: memory (MB), key: memory_mb, scale: 1}
rows:
  - label: PointNet
    model: pointnet
    values: [1.17, 7.22, null, null]
  - label: PointNet++
    model: pointnet2
    values: [0.97, 1.96, null, null]
  - label: PointSIFT
    model: pointsift
    values: [13.53, 24.32, null, null]
  - label: Octant-CNN
    model: octant_cnn
    values: [4.31, 2.44, null, null]
notes:
  - >-
    FLOPs are twice the multiply-adds. The paper heads its parameter column "MB", but its
    figures are millions of parameters.
