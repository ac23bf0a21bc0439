"""PyTorch reference implementations of the kernels: their test oracle, and the fallback."""
