"""The 3D IoU of predicted boxes with the labels whose 2D boxes they came from."""

from octant_cnn.io.kitti.objects import CLASSES, Objects
from octant_cnn.metrics.box_overlap import compute_box_iou
from octant_cnn.metrics.group_means import GroupMeans


class BoxFit(GroupMeans):
    """The mean 3D IoU `iou_3d`, and for each class present `iou_3d/<class>`."""

    def __init__(self) -> None:
        super().__init__(CLASSES)

    def update(self, predictions: Objects, targets: Objects) -> None:
        """Add pairs of boxes: row i of `predictions` belongs to row i of `targets`."""
        _, overlaps = compute_box_iou(predictions.box, targets.box)
        for name, overlap in zip(targets.types, overlaps.tolist(), strict=True):
            self.add(CLASSES.index(name), overlap)

    def compute(self) -> dict[str, float]:
        return self.compute_means("iou_3d", "iou_3d")
