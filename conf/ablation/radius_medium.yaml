# Table 8: a limit on each stage's octant search.
radius_medium:
  encoder: {search_radii: [0.4, 0.8, 1.0]}
