budget:
  cls: {epochs: 38}
model:
  cls:
    thinning: 8
    encoder: {neighbors: 8}
