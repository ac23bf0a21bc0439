_target_: torch.optim.SGD
lr: ${recipe.learning_rate}
weight_decay: ${recipe.weight_decay}
momentum: 0.9
