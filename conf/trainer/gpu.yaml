# One NVIDIA GPU.
defaults:
  - auto
  - _self_

accelerator: cuda
