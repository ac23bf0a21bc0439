# Table 5 of Xu, Shuai and Liu (2021), DOI 10.16383/j.aas.c200080, as printed.
title: Structure of the block (%)
task: cls
data: ModelNet40
baseline: D (+ voting)
columns:
  - {label: oAcc, key: test/oa}
rows:
  - label: A (convolutions alone)
    model: octant_cnn
    ablation: [no_fusion, no_voting]
    values: [90.7]
    baseline: B (+ fusion)
  - label: B (+ fusion)
    model: octant_cnn
    ablation: [no_residual, no_voting]
    values: [91.2]
    baseline: C (+ residual)
  - label: C (+ residual)
    model: octant_cnn
    ablation: [no_voting]
    values: [91.5]
  - label: D (+ voting)
    model: octant_cnn
    values: [91.9]
claims:
  - text: Fusion helps
    higher: B (+ fusion)
    lower: A (convolutions alone)
  - text: The residual sum helps
    higher: C (+ residual)
    lower: B (+ fusion)
  - text: Voting helps
    higher: D (+ voting)
    lower: C (+ residual)
