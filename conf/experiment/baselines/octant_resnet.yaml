budget:
  cls: {epochs: 36, sample_scale: 1.0}
