weight_norm:
  _target_: my_project.callbacks.WeightNorm
