# Table 5: a block gives its last convolution.
no_fusion:
  encoder: {output: last}
