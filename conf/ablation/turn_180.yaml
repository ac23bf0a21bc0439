# Table 10: test shapes are rotated about the up axis.
turn_180:
  test: {turn_degrees: 180}
