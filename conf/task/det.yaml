# @package _global_
defaults:
  - /dataset: kitti

task:
  name: det
  classes: 3
  channels: 1
  categories: 3

# What the detectors of all backbones share.
model:
  det:
    centered: ${recipe.center_frustums}
    object: {points: 512}
    center:
      encoder: {widths: [128, 128, 256]}
      head_widths: [256, 128]
