"""S3DIS (Armeni et al. 2016), from its raw rooms or from PointNet's precomputed blocks."""
