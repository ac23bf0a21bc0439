label_smoothing: 0.0
center_frustums: true
dither: 0.0  # calibrated lidar points have no ties
augment: {}  # frustums are always flipped and shifted in depth
