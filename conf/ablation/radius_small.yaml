# Table 8: a limit on each stage's octant search.
radius_small:
  encoder: {search_radii: [0.25, 0.5, 1.0]}
