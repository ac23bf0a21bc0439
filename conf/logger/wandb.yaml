# Weights & Biases, beside metrics.csv.
kind: wandb
project: octant-cnn
entity: null
group: null  # by default the table, the sweep or the task
name: null  # by default the run's directory; a sweep appends the swept values
tags: []
upload_model: false  # model.pt as an artifact
