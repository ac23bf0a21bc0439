"""Whole networks, as plain `nn.Module`s that know neither Hydra nor Lightning."""
