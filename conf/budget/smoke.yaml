# Seconds, on a small part of the data: it shows that everything runs, and nothing more.
name: smoke
width_scale: 0.125
width_range: [8, 32]
dropout_scale: 0.2
votes: 2
cls: {points: 128, batch_size: 8, epochs: 2, epoch_size: 32, limit: 48, sample_scale: 0.5}
partseg: {points: 128, batch_size: 8, epochs: 2, epoch_size: 32, limit: 32, sample_scale: 1.0}
semseg: {points: 256, batch_size: 4, epochs: 2, epoch_size: 16, limit: 1, sample_scale: 1.0, block_size: 2.0}
det: {points: 128, batch_size: 8, epochs: 2, epoch_size: 32, limit: 5, sample_scale: 2.0}
