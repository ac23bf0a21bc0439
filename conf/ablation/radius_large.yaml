# Table 8: a limit on each stage's octant search.
radius_large:
  encoder: {search_radii: [0.5, 1.0, 1.0]}
