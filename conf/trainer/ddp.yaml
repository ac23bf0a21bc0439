# A process for each device. Together they share one batch.
defaults:
  - auto
  - _self_

strategy: ddp
devices: auto
num_nodes: 1
