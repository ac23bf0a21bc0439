_target_: torch.optim.lr_scheduler.OneCycleLR
max_lr: ${recipe.learning_rate}
total_steps: step_count  # replaced by the number of optimiser steps in the run
cycle_momentum: false
