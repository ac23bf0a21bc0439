# Table 7 of Xu, Shuai and Liu (2021), DOI 10.16383/j.aas.c200080, as printed.
# The rows without a value, and the questions, are this project's.
title: Choice of neighbours (%)
task: cls
data: ModelNet40
baseline: B (8 octants)
columns:
  - {label: oAcc, key: test/oa}
rows:
  - label: A (k nearest)
    model: octant_cnn
    ablation: [knn]
    values: [90.2]
  - label: B (8 octants)
    model: octant_cnn
    values: [91.9]
  - label: k nearest, sorted (ours)
    model: octant_cnn
    ablation: [knn_sorted]
    values: [null]
  - label: k nearest, MLP (ours)
    model: octant_cnn
    ablation: [knn, mlp]
    values: [null]
    baseline: 8 octants, MLP (row A of Table 6)
  - label: 8 octants, MLP (row A of Table 6)
    model: octant_cnn
    ablation: [mlp]
    values: [null]
notes:
  - >-
    A and B differ both in the choice of neighbours and in their order: by distance in A, and by
    direction in B. The rows marked as ours are not in the paper, and separate the two. One sorts
    the 8 nearest by direction. The other aggregates them with the MLP, which ignores order.
claims:
  - text: Octants beat the nearest neighbours
    higher: B (8 octants)
    lower: A (k nearest)
questions:
  - text: Order helps (sorted against unsorted nearest)
    higher: k nearest, sorted (ours)
    lower: A (k nearest)
  - text: Choice helps (octants against sorted nearest)
    higher: B (8 octants)
    lower: k nearest, sorted (ours)
  - text: Choice helps the MLP (octants against nearest)
    higher: 8 octants, MLP (row A of Table 6)
    lower: k nearest, MLP (ours)
