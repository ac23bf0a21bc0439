# @package _global_
experiment: null
