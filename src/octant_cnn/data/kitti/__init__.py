"""KITTI's 3D object benchmark (Geiger et al. 2012), as frustums."""
