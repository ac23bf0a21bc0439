name: kitti
_target_: octant_cnn.data.KittiDataModule
root: null  # by default $OCTANT_DATA/kitti
detections: null  # 2D boxes to test from: a list, or a directory of KITTI result files
label_boxes: false  # test from the labels' 2D boxes; such metrics are not comparable
