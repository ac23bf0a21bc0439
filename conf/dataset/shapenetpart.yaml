name: shapenetpart
_target_: octant_cnn.data.ShapeNetPartDataModule
root: null  # by default $OCTANT_DATA/shapenetpart
train_on_val: ${recipe.train_on_val}  # the release's validation shapes
normals: false  # true needs the text release with normals
