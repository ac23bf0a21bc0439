# TensorBoard events, beside metrics.csv. It needs the tensorboard extra.
_target_: pytorch_lightning.loggers.TensorBoardLogger
save_dir: .  # relative to the run directory
name: tensorboard
version: ""
default_hp_metric: false
