# @package _global_
# Focal loss (Lin et al., 2017), with the recipe's label smoothing and any class weights.
loss: {}
recipe:
  focal_gamma: 2.0
