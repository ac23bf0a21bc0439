# The GPU of Apple silicon.
defaults:
  - auto
  - _self_

accelerator: mps
