# Table 5: a block gives its fused features alone.
no_residual:
  encoder: {output: fused}
