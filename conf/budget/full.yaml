# The paper's sizes.
name: full
width_scale: 1.0
width_range: null
dropout_scale: 1.0
votes: 12
cls: {points: 1024, batch_size: 16, epochs: 251, epoch_size: null, limit: null, sample_scale: 1.0}
partseg: {points: 2048, batch_size: 32, epochs: 200, epoch_size: null, limit: null, sample_scale: 1.0}
semseg: {points: 4096, batch_size: 16, epochs: 100, epoch_size: null, limit: null, sample_scale: 1.0, block_size: 1.0}
det: {points: 1024, batch_size: 24, epochs: 201, epoch_size: null, limit: null, sample_scale: 1.0}
