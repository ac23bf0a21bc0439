# Minutes on a laptop.
name: cpu
width_scale: 0.5  # multiplies every width, which is then kept within the range
width_range: [32, "${budget.${task.name}.widest}"]
dropout_scale: 0.2  # a narrow network that trains briefly has little to spare
votes: 12
# Sub-sampling follows the number of points, times sample_scale.
cls: {widest: "${oc.select:model.cpu_widest,128}", points: 512, batch_size: 32, epochs: 22, epoch_size: null, limit: null, sample_scale: 0.5}
partseg: {widest: 128, points: 512, batch_size: 16, epochs: 24, epoch_size: 2560, limit: null, sample_scale: 1.0}
semseg: {widest: 256, points: 1024, batch_size: 8, epochs: 32, epoch_size: 2000, limit: null, sample_scale: 1.0, block_size: 1.5}
det: {widest: 128, points: 256, batch_size: 32, epochs: 80, epoch_size: 960, limit: null, sample_scale: 2.0}
