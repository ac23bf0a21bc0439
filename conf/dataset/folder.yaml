# @package _global_
# The user's own files, for every task but det. What is null comes from the data.
defaults:
  - override /model: folder/${task}

dataset:
  name: folder
  root: null  # by default $OCTANT_DATA/folder
  classes: null  # those to keep, as [2,6], or with names, as {2:ground,3:plant,1:[plant,other]}
  up: null  # the files' up axis; by default z
  unit: null  # such as mm, ft or deg; by default what a file declares, or metres
  columns: null  # for files without a header, as [x,y,z,label]
  encoding: null  # of text files, such as cp1252; by default UTF-8
  radius_scale: ${oc.select:folder_defaults.${task.name}.radius_scale,1.0}  # multiplies the network's radii
  channels: null  # as [intensity] or [nx,ny,nz], or [] for the geometry alone
  # For segmentation:
  label_field: null  # by default classification in LAS, and label elsewhere
  unlabelled: null  # a code or a name, or several, to exclude from the loss and the metrics
  block_size: null  # metres
  balance: null  # a class's weight is frequency ** -balance
  # A key that is null above takes its value from the task's section.
  cls:
    _target_: octant_cnn.data.DirectoryShapeDataModule
  partseg:
    _target_: octant_cnn.data.DirectoryPartDataModule
  semseg:
    _target_: octant_cnn.data.DirectoryScanDataModule
    unlabelled: []
    balance: 0.25

# The defaults that differ for the user's files, by task and budget. Scans get few, long epochs,
# because whole files are validated after each, and no label smoothing.
folder_defaults:
  semseg:
    radius_scale: 0.6
    label_smoothing: 0.0
    cpu: {epochs: 10, epoch_size: 2000}
    full: {epochs: 30, epoch_size: 48000}
  cls:
    cpu: {epochs: 20, epoch_size: 1600}
  partseg:
    label_smoothing: 0.1
    cpu: {epochs: 20, epoch_size: 1600}

epoch_size: ${oc.select:model.budgets.${budget.name}.epoch_size,${oc.select:folder_defaults.${task.name}.${budget.name}.epoch_size,${budget.${task.name}.epoch_size}}}
trainer:
  max_epochs: ${oc.select:model.budgets.${budget.name}.epochs,${oc.select:folder_defaults.${task.name}.${budget.name}.epochs,${budget.${task.name}.epochs}}}
recipe:
  voting: true  # or a scan would have seams between its tiles
  label_smoothing: ${oc.select:folder_defaults.${task.name}.label_smoothing,0.2}
  augment:
    turn: any  # own files have no canonical yaw
