"""What describes a dataset and the preprocessing of a model, in plain values."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from octant_cnn.io.clouds.names import canonicalize_name
from octant_cnn.validation import Config

CELL_SIZE = 0.25  # metres; the blocks of rooms start on this grid and span whole cells

VOXELS_PER_BLOCK = 25  # along a side, for the finest voxels of the octant U-Net
MIN_OUTDOOR_VOXEL_SIZE = 0.1  # metres; finer scans are of rooms or objects

_CELLS_PER_TILE = 4

PartitionKind = Literal["columns", "tiles", "voxels"]
Split = Literal["train", "val", "test"]


class PartitionConfig(Config):
    """How a scene is partitioned into the network's inputs."""

    kind: PartitionKind
    """The paper's square blocks of a room, the tiles of a scan, or the octant U-Net's voxels."""
    size: PositiveFloat
    """The side of a block, or of a typical tile, in metres."""
    usual_points: PositiveInt
    """The target density: a denser scan is subsampled to this many points per square of `size`."""
    most_points: PositiveInt
    """The maximum density: any other scan is subsampled only in the squares that exceed it."""
    channel_scales: list[tuple[float, PositiveFloat]] = []  # noqa: RUF012
    """For tiles and voxels, the offset and the divisor that standardise each channel."""

    @classmethod
    def for_voxels(cls, size: float, channel_scales: list[tuple[float, float]]) -> Self:
        """Voxels need no subsampling. The nominal density is a point in each voxel's footprint."""
        count = VOXELS_PER_BLOCK**2
        return cls(
            kind="voxels",
            size=size,
            usual_points=count,
            most_points=count,
            channel_scales=channel_scales,
        )

    @property
    def voxel_size(self) -> float:
        return self.size / VOXELS_PER_BLOCK

    @property
    def cell_size(self) -> float:
        return CELL_SIZE if self.kind == "columns" else self.size / _CELLS_PER_TILE

    @property
    def cells_per_side(self) -> int:
        return max(1, round(self.size / self.cell_size))


class Preprocessing(Config):
    """How a cloud of any size becomes the network's inputs."""

    points: PositiveInt
    resample: bool = False
    """Whether training sampled from all of a shape's points, so that each vote may see others."""
    votes: PositiveInt = 1
    """For shapes, the passes that are summed. For scenes, above 1 makes blocks overlap.

    For voxels, the maximum number of passes, which only a small scan gets.
    """
    vote_turns: bool = False
    """Whether the votes are rotations about the up axis: evenly spaced, or for voxels quarters."""
    blocking: PartitionConfig | None = None
    max_density: PositiveFloat | None = None
    """For blocks, the points a square metre of floor that a much denser room is subsampled to."""


class AugmentationConfig(Config):
    """The random transforms of a training batch. The defaults apply none."""

    resample: bool = False
    """Sample from all of a shape's points, not only from its first ones."""
    turn: Literal["none", "quarters", "any"] = "none"
    """The rotation about the up axis: none, by a multiple of 90 degrees, or by any angle."""
    mirror: bool = False
    tilt: NonNegativeFloat = 0.0
    """The standard deviation of a rotation about each axis, in radians; clipped at 3 times it."""
    scale: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)
    scale_axes_apart: bool = False
    shift: NonNegativeFloat = 0.0
    jitter: NonNegativeFloat = 0.0
    """The standard deviation of each point's noise; clipped at 5 times it."""
    color_dropout: float = Field(default=0.0, ge=0, le=1)
    auto_contrast: float = Field(default=0.0, ge=0, le=1)
    point_dropout: float = Field(default=0.0, ge=0, lt=1)
    """The maximum of the uniformly random fraction of a sample's points that is dropped."""


class ReadingConfig(Config):
    """How a model's training files were read, which is the default for the files that it labels."""

    up: str | None = None
    unit: str | None = None
    columns: list[str] | None = None
    encoding: str | None = None
    label_field: str | None = None
    las_class_codes: list[int] = []  # noqa: RUF012
    """The codes of LAS's classification field that are classes, even if LAS calls them noise."""

    @property
    def file_arguments(self) -> dict[str, Any]:
        """The keyword arguments for `read_cloud`."""
        return self.model_dump(include={"up", "unit", "columns", "encoding"})

    def add_las_classes(self, labels: Iterable[int | str]) -> Self:
        """A copy with the codes among `labels`, if `label_field` is LAS's classification field."""
        if canonicalize_name(self.label_field or "classification") != "classification":
            return self
        codes = {int(label) for label in labels if isinstance(label, int) or label.isdecimal()}
        return self.model_copy(update={"las_class_codes": sorted({*self.las_class_codes, *codes})})


class DatasetConfig(Config, coerce_numbers_to_str=True):
    """A `dataset` section in plain values, from which its DataModule can be built again."""

    name: str
    target: str | None = None
    """The dotted path of the DataModule's class. Without it, `name` is one of the package's own."""
    options: dict[str, Any] = {}  # noqa: RUF012
    """The DataModule's own keyword arguments."""
    radius_scale: PositiveFloat = 1.0
    """Multiplies the radii of a network that trains on this data."""


class DataSchema(Config):
    """What a dataset and a model of it have in common: the names of the outputs and inputs."""

    class_names: list[str] = Field(min_length=1)
    class_codes: list[Annotated[int, Field(gt=-(2**31), lt=2**31)]] = []  # noqa: RUF012
    """The label of each class in files, unless that is its index."""
    has_named_labels: bool = False
    """Whether the training files give their labels as names, so that results do too."""
    channels: list[str] = []  # noqa: RUF012
    """The columns that follow x, y and z in an array to predict from."""
    shape_channel_scales: list[tuple[float, PositiveFloat]] = []  # noqa: RUF012
    """For the user's shapes, the offset and the divisor that standardise each channel."""
    category_names: list[str] = []  # noqa: RUF012
    category_parts: list[list[int]] = []  # noqa: RUF012
    """For part segmentation, the classes that each category has."""
    reading: ReadingConfig | None = None
    """None, unless the data is a directory of the user's files."""
    training_hashes: list[str] | None = None
    """The content hashes of the user's training and validation files."""

    @model_validator(mode="after")
    def _check_classes(self) -> Self:
        classes = set(range(len(self.class_names)))
        if not all(parts and classes.issuperset(parts) for parts in self.category_parts):
            raise ValueError("each category's parts must be among the classes")
        if len(self.class_codes) not in (0, len(classes)):
            raise ValueError("expected a code for each class")
        return self

    @property
    def codes(self) -> list[int]:
        return self.class_codes or list(range(len(self.class_names)))


class DatasetInfo(DataSchema):
    """What a DataModule publishes about its data. A network and a model card are sized from it."""

    description: str
    """Names the data beside every metric, and says if it is partial or generated."""
    fingerprint: str
    """A hash of the content, whatever its path."""
    training_sample_count: PositiveInt | None
    """The shapes, blocks, tiles or frustums of a full epoch. None without a training split."""
    evaluation_sizes: dict[Split, int]
    """The number of shapes, scenes or frames in each split that can be evaluated."""
    feature_count: int = 0
    """The size of the last axis of a batch's `features`."""
    partition: PartitionConfig | None = None
    test_only_class_names: list[str] = []  # noqa: RUF012
    """The classes that are evaluated, but absent from the training data."""
