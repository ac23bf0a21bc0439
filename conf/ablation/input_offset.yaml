# Table 9: offsets and features.
input_offset:
  encoder: {inputs: offset, xyz_features: true}
