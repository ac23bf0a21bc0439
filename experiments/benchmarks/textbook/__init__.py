"""Octant-CNN in plain PyTorch: the benchmarks' baseline, and the oracle of our networks.

It shares no code with the package.
"""
