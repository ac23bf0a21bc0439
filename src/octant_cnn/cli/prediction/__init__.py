"""The file handling and the output of `octant-predict`."""
