# Table 7, our row: the 8 nearest other points, sorted by octant and then by distance.
knn_sorted:
  encoder: {neighbors: knn_sorted}
