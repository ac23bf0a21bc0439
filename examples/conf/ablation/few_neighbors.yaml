few_neighbors:
  encoder: {neighbors: 4}
