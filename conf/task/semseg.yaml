# @package _global_
defaults:
  - _self_
  - /dataset: s3dis

task:
  name: semseg
  classes: 13  # for a network built without data; a run takes them from its data
  channels: 6
  categories: 0

test:
  voting: ${recipe.voting}  # blocks overlap by half
