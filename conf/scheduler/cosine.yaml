# @package _global_
# A linear warm-up and a cosine decay, under any recipe.
scheduler: {}
recipe:
  schedule:
    kind: cosine
