# @package _global_
# The default model of task=det dataset=folder.
defaults:
  - /model/octant_cnn@model
