# Table 10 of Xu, Shuai and Liu (2021), DOI 10.16383/j.aas.c200080, as printed.
title: Overall accuracy under rotation (%)
task: cls
data: ModelNet40
join: turns
compared: mean
baseline: Octant-CNN
columns:
  - {label: 0°, key: test/oa}
  - {label: 30°, key: test/oa, ablation: turn_30}
  - {label: 60°, key: test/oa, ablation: turn_60}
  - {label: 90°, key: test/oa, ablation: turn_90}
  - {label: 180°, key: test/oa, ablation: turn_180}
  - {label: mean, key: mean, digits: 2}
  - {label: variance, key: variance, scale: 10000, digits: 3}
rows:
  - label: PointSIFT
    model: pointsift
    ablation: [no_voting]
    values: [88.2, 89.2, 88.9, 88.7, 88.5, 88.7, 0.124]
  - label: PointSIFT+T-Net
    model: pointsift
    ablation: [no_voting, t_net]
    values: [89.1, 89.4, 89.4, 88.6, 88.6, 89.04, 0.114]
  - label: Octant-CNN
    model: octant_cnn
    ablation: [no_voting]
    values: [91.5, 91.7, 91.9, 91.5, 91.8, 91.68, 0.025]
notes:
  - >-
    Each network is trained once a seed, and tested without voting at each angle about the up
    axis. Mean and population variance are over one seed's five angles.
  - >-
    From the paper's own accuracies, its three variances recompute to 0.116, 0.130 and 0.026,
    and its mean for PointSIFT+T-Net to 89.02.
claims:
  - text: Octant-CNN beats PointSIFT over the angles
    higher: Octant-CNN
    lower: PointSIFT
  - text: A T-Net helps PointSIFT
    higher: PointSIFT+T-Net
    lower: PointSIFT
  - text: Octant-CNN varies less than PointSIFT
    higher: PointSIFT
    lower: Octant-CNN
    column: variance
