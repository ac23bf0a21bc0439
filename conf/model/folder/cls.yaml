# @package _global_
# The default model of task=cls dataset=folder.
defaults:
  - /model/octant_cnn@model
