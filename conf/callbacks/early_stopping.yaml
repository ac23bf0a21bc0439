# Needs a validation split. Parts and detection have no val/oa, so set `monitor` for them.
early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: val/oa
  mode: max
  patience: 10
