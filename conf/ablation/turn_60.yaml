# Table 10: test shapes are rotated about the up axis.
turn_60:
  test: {turn_degrees: 60}
