name: s3dis
_target_: octant_cnn.data.S3DISDataModule
root: null  # by default $OCTANT_DATA/s3dis
test_area: 5
block_size: ${budget.semseg.block_size}  # metres
