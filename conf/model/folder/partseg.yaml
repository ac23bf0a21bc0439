# @package _global_
# The default model of task=partseg dataset=folder.
defaults:
  - /model/octant_cnn@model
