# Seeded, generated data for any task. A key that is null takes its value from the task's section.
name: demo
test_area: null
block_size: null
detections: null
label_boxes: null

cls:
  _target_: octant_cnn.data.SyntheticShapeDataModule
partseg:
  _target_: octant_cnn.data.SyntheticPartDataModule
semseg:
  _target_: octant_cnn.data.SyntheticSceneDataModule
  test_area: 5
  block_size: ${oc.select:budget.semseg.block_size,null}
det:
  _target_: octant_cnn.data.SyntheticKittiDataModule
  label_boxes: false
