# @package _global_
# The default model of task=semseg dataset=folder.
defaults:
  - /model/octant_unet
