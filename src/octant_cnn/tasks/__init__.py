"""A LightningModule for each task."""

from octant_cnn.tasks.base import Task
from octant_cnn.tasks.classification import Classification
from octant_cnn.tasks.detection import Detection
from octant_cnn.tasks.part_segmentation import PartSegmentation
from octant_cnn.tasks.semantic_segmentation import SemanticSegmentation

__all__ = [
    "TASKS",
    "Classification",
    "Detection",
    "PartSegmentation",
    "SemanticSegmentation",
    "Task",
]

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (Classification, PartSegmentation, SemanticSegmentation, Detection)
}
