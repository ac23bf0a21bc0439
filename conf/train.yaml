defaults:
  - _self_
  - trainer: auto
  - model: octant_cnn
  - recipe: paper
  - task: cls  # after the recipe, which can then look it up
  - budget: full
  - ablation: none
  - optimizer: recipe
  - scheduler: recipe
  - loss: recipe
  - callbacks: none
  - logger: csv
  - experiment: none
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
output_dir: outputs  # holds a directory for each run; any other value is the directory of a single run
reuse: false  # true accepts a finished run that another version of the code made
points: ${budget.${task.name}.points}
batch_size: ${budget.${task.name}.batch_size}  # over all devices
epoch_size: ${budget.${task.name}.epoch_size}  # at most this many samples make an epoch
init_from: null  # a model.pt to start from, with its architecture and preprocessing
checkpoint_metric: null  # such as val/oa: model.pt is the best validation epoch, not the last
trust: []  # the modules from which init_from's model may import its backbone
workers: 0  # loader processes; they change no result
cuda_graph: false  # on one CUDA device, capture the training step
tf32: true  # a captured step multiplies float32 matrices on tensor cores

dataset:
  limit: ${budget.${task.name}.limit}  # keeps this many shapes or frames a split, or rooms an area; 0 keeps all
  val_fraction: 0.0  # of the training data, used for validation

test:
  enabled: true  # false evaluates the validation data only, for tuning

trainer:
  max_epochs: ${budget.${task.name}.epochs}

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${output_dir}/.sweeps/${now:%Y-%m-%d_%H-%M-%S_%f}
  callbacks:
    sweep:
      _target_: octant_cnn.cli.sweep.SweepSummary
  help:
    app_name: octant-train
    header: |
      Train, test and save a point-cloud network.

        octant-train task=cls ablation=knn
        octant-train dataset=demo recipe=modern budget=cpu
        octant-train -m ablation=none,knn,mlp seed=0,1,2
        octant-train experiment=table8 budget=cpu
    template: |
      ${hydra.help.header}
      Choices:
      $APP_CONFIG_GROUPS
      Also: seed, output_dir, points, batch_size, workers, dataset.root, recipe.*, trainer.*.
      Add --cfg job to a command to see all of its settings.
