# Table 9: the centre and features.
input_center:
  encoder: {inputs: center, xyz_features: true}
