# Table 9: the neighbours' features alone.
input_features:
  encoder: {inputs: features}
