# The classifier's ablations with three seeds, for `wandb sweep` and `wandb agent`.
# Scores are taken on validation data, so that the test set chooses nothing.
name: ablations
project: octant-cnn
method: grid
metric:
  name: val/oa
  goal: maximize
parameters:
  ablation:
    values: [none, knn, mlp, no_residual, radius_small, radius_medium, radius_large]
  seed:
    values: [0, 1, 2]
command:
  - octant-train
  - task=cls
  - recipe=modern
  - budget=cpu
  - dataset.val_fraction=0.1
  - test.enabled=false
  - logger=wandb
  - ${args_no_hyphens}
