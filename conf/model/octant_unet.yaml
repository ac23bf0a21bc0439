# @package _global_
# For task=semseg. Its finest voxel is a 25th of dataset.block_size.
model:
  name: octant_unet
  modern_learning_rate: 0.012  # under recipe=modern
  semseg:
    widths: [64, 96, 128, 192, 256]
    depths: [1, 1, 2, 2, 2]  # convolutions on the way down
    strides: [3, 2, 3, 2]  # each level's voxel size over that of the level before
    head_widths: [64]
    context_drop_rate: 0.2  # in training, of the coarse levels
  # A sample is a crop that fills about `points` voxels.
  budgets:
    smoke: {points: 512, batch_size: 4, epochs: 2, epoch_size: 16}
    cpu: {points: 2048, batch_size: 4, epochs: 18, epoch_size: 1800}
    full: {points: 16384, batch_size: 16, epochs: 30, epoch_size: 8000}

points: ${oc.select:model.budgets.${budget.name}.points,${model.budgets.full.points}}
batch_size: ${oc.select:model.budgets.${budget.name}.batch_size,${budget.semseg.batch_size}}
epoch_size: ${oc.select:model.budgets.${budget.name}.epoch_size,${budget.semseg.epoch_size}}
trainer:
  max_epochs: ${oc.select:model.budgets.${budget.name}.epochs,${budget.semseg.epochs}}
