"""Evaluation metrics. Import each from its module: the KITTI evaluator must load without torch."""
