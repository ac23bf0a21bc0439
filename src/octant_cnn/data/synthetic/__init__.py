"""Seeded, generated data, for trying every task without a download."""
