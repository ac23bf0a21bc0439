# Table 8 of Xu, Shuai and Liu (2021), DOI 10.16383/j.aas.c200080, as printed.
title: Search radius (%)
task: cls
data: ModelNet40
baseline: D (no limit)
columns:
  - {label: oAcc, key: test/oa}
rows:
  - label: A (0.25, 0.5, 1.0)
    model: octant_cnn
    ablation: [radius_small]
    values: [88.0]
  - label: B (0.4, 0.8, 1.0)
    model: octant_cnn
    ablation: [radius_medium]
    values: [89.2]
  - label: C (0.5, 1.0, 1.0)
    model: octant_cnn
    ablation: [radius_large]
    values: [89.9]
  - label: D (no limit)
    model: octant_cnn
    values: [91.9]
claims:
  - text: No limit beats the small radii
    higher: D (no limit)
    lower: A (0.25, 0.5, 1.0)
  - text: No limit beats the medium radii
    higher: D (no limit)
    lower: B (0.4, 0.8, 1.0)
  - text: No limit beats the large radii
    higher: D (no limit)
    lower: C (0.5, 1.0, 1.0)
