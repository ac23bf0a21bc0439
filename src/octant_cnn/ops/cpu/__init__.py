"""Numba kernels for float32 tensors on a CPU. Callers have checked shapes and indices."""
