"""Trained models at work. Nothing here imports Lightning or Hydra."""
