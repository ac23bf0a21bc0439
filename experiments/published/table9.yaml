# Table 9 of Xu, Shuai and Liu (2021), DOI 10.16383/j.aas.c200080, as printed.
title: Input channels (%)
task: cls
data: ModelNet40
baseline: D (centre, offset, features)
columns:
  - {label: oAcc, key: test/oa}
rows:
  - label: A (features)
    model: octant_cnn
    ablation: [input_features]
    values: [90.1]
  - label: B (offset, features)
    model: octant_cnn
    ablation: [input_offset]
    values: [90.3]
  - label: C (centre, features)
    model: octant_cnn
    ablation: [input_center]
    values: [90.8]
  - label: D (centre, offset, features)
    model: octant_cnn
    values: [91.9]
notes:
  - >-
    A shape has no input features, and without any, row A could learn nothing. So in every row the
    first convolution takes the neighbours' coordinates as features, and the rows differ only in
    the channels that join them. Row D's centre and offsets already determine those coordinates.
claims:
  - text: All channels beat features alone
    higher: D (centre, offset, features)
    lower: A (features)
  - text: The centre adds to the offsets
    higher: D (centre, offset, features)
    lower: B (offset, features)
  - text: The offsets add to the centre
    higher: D (centre, offset, features)
    lower: C (centre, features)
  - text: The offsets add to features alone
    higher: B (offset, features)
    lower: A (features)
  - text: The centre adds to features alone
    higher: C (centre, features)
    lower: A (features)
