name: scanobjectnn
_target_: octant_cnn.data.ScanObjectNNDataModule
root: null  # by default $OCTANT_DATA/scanobjectnn
variant: pb_t50_rs  # or obj_only, obj_bg, pb_t25, pb_t25_r, pb_t50_r
