# Table 6 of Xu, Shuai and Liu (2021), DOI 10.16383/j.aas.c200080, as printed.
title: Aggregation (%)
task: cls
data: ModelNet40
baseline: B (2D convolution)
columns:
  - {label: oAcc, key: test/oa}
rows:
  - label: A (MLP)
    model: octant_cnn
    ablation: [mlp]
    values: [90.8]
  - label: B (2D convolution)
    model: octant_cnn
    values: [91.9]
claims:
  - text: The convolution beats a shared layer
    higher: B (2D convolution)
    lower: A (MLP)
