"""Lightning callbacks. Each is imported from its own module."""
