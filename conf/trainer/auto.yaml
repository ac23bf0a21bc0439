# Arguments of Lightning's Trainer. Any other can be given as trainer.NAME=VALUE.
accelerator: auto
devices: 1
precision: 32-true
