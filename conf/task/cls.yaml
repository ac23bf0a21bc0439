# @package _global_
defaults:
  - /dataset: modelnet40

task:
  name: cls
  classes: 40  # for a network built without data; a run takes them from its data
  channels: 0
  categories: 0

test:
  voting: ${recipe.voting}
  turn_degrees: 0
  robustness: false  # true also tests on corrupted shapes
