# Validates, tests and saves an exponential moving average of the weights.
weight_average:
  _target_: octant_cnn.callbacks.weight_average.WeightAverage
  decay: 0.999
