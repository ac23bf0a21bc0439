"""A project of its own that extends an installed Octant-CNN."""

from my_project.encoder import EdgeEncoder

__all__ = ["EdgeEncoder"]
