"""Optimisers, learning-rate schedules and the recipe that selects them."""
