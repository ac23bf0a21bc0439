"""The files of KITTI's object benchmark, and the geometry of the boxes in them."""
