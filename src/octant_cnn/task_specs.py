"""The properties of each task, for the code that imports neither torch nor Lightning."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator

COLOR_SETTINGS = ("recipe.augment.color_dropout", "recipe.augment.auto_contrast")
_SHAPE_SETTINGS = ("recipe.augment.resample", "test.turn_degrees")


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    name: str
    title: str
    network: Literal["classifier", "segmenter", "detector"]
    paper_point_count: int
    """The input size for which the models' YAML files give their stages."""
    headline_metrics: dict[str, str]
    """The keys of the metrics that summarise a run, by label. The first one is compared."""
    unused_settings: tuple[str, ...]
    """The dotted paths of the settings that have no effect."""
    is_partitioned: bool = False
    """Whether the network sees blocks or tiles of a scene."""
    needs_category: bool = False
    """Whether the caller must give each input's category."""

    def uses(self, path: str) -> bool:
        """Whether the setting at the dotted `path` has an effect."""
        return not f"{path}.".startswith(tuple(f"{unused}." for unused in self.unused_settings))

    @property
    def is_classifier(self) -> bool:
        return self.network == "classifier"

    @property
    def is_detector(self) -> bool:
        """A detector has two backbones and its own loss, and reads KITTI frames, not clouds."""
        return self.network == "detector"


TASK_SPECS = {
    spec.name: spec
    for spec in (
        TaskSpec(
            name="cls",
            title="classification",
            network="classifier",
            paper_point_count=1024,
            headline_metrics={"oAcc": "test/oa", "mAcc": "test/macc"},
            unused_settings=COLOR_SETTINGS,
        ),
        TaskSpec(
            name="partseg",
            title="part segmentation",
            network="segmenter",
            paper_point_count=2048,
            headline_metrics={"mIoU": "test/instance_miou", "class mIoU": "test/class_miou"},
            unused_settings=COLOR_SETTINGS,
            needs_category=True,
        ),
        TaskSpec(
            name="semseg",
            title="semantic segmentation",
            network="segmenter",
            paper_point_count=4096,
            headline_metrics={"mIoU": "test/miou", "oAcc": "test/oa", "mAcc": "test/macc"},
            unused_settings=_SHAPE_SETTINGS,
            is_partitioned=True,
        ),
        TaskSpec(
            name="det",
            title="detection",
            network="detector",
            paper_point_count=1024,
            headline_metrics={
                f"{name} moderate": f"test/{name}/3d/R11/moderate"
                for name in ("Car", "Pedestrian", "Cyclist")
            },
            # Frustums are always flipped and shifted in depth.
            unused_settings=("recipe.augment", "test.turn_degrees", "test.voting"),
        ),
    )
}


def _check_task_name(name: str) -> str:
    if name not in TASK_SPECS:
        raise ValueError(f"expected one of {', '.join(TASK_SPECS)}")
    return name


TaskName = Annotated[str, AfterValidator(_check_task_name)]
