# @package _global_
# recipe.learning_rate throughout, under any recipe.
scheduler: {}
recipe:
  schedule:
    kind: constant
