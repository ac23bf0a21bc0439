# Table 10: test shapes are rotated about the up axis.
turn_30:
  test: {turn_degrees: 30}
