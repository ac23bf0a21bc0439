# @package _global_
# The training of the packaged airborne model; docs/airborne.md has the commands.
dataset:
  block_size: 12.5  # voxels of 0.5 m
  channels: [return_number, number_of_returns]
  balance: 0.1
  classes:
    1: other
    2: ground
    3: low_vegetation
    4: medium_vegetation
    5: high_vegetation
    6: building
    9: [ground, other]  # water
    17: other  # bridges
    26: other  # bridges and other works, in AHN
    64: [other, building]  # lasting structures, in Lidar HD
    65: other  # noise, in Lidar HD
    67: [building, other]  # unconfirmed buildings, in Lidar HD
    101: [high_vegetation, medium_vegetation, low_vegetation, other]

points: 2560
batch_size: 4
epoch_size: 2000
trainer:
  max_epochs: 32
recipe:
  learning_rate: 0.006
  augment:
    scale: [0.8, 1.2]
