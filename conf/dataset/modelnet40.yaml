name: modelnet40
_target_: octant_cnn.data.ModelNet40DataModule
root: null  # by default $OCTANT_DATA/modelnet40
normals: false  # true needs the resampled text release
