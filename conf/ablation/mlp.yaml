# Table 6: one layer shared by the neighbours, then their maximum.
mlp:
  encoder: {aggregation: mlp}
