# Table 7: the 8 nearest other points.
knn:
  encoder: {neighbors: knn}
