"""The metrics by which runs are compared."""

from octant_cnn.task_specs import TASK_SPECS


def list_test_keys(task: str) -> list[str]:
    return list(TASK_SPECS[task].headline_metrics.values())


def list_validation_keys(task: str) -> list[str]:
    """The first one ranks the runs of a sweep. Higher is better for all."""
    if TASK_SPECS[task].is_detector:  # validated from label boxes, which give no AP
        return ["val/iou_3d"]
    return [key.replace("test/", "val/", 1) for key in list_test_keys(task)]
