# Table 10: test shapes are rotated about the up axis.
turn_90:
  test: {turn_degrees: 90}
