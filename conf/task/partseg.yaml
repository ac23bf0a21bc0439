# @package _global_
defaults:
  - /dataset: shapenetpart

task:
  name: partseg
  classes: 50  # for a network built without data; a run takes them from its data
  channels: 0
  categories: 16

test:
  voting: ${recipe.voting}
  turn_degrees: 0
