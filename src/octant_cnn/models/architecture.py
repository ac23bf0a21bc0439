"""A network described in plain values, as `model.pt` stores it."""

import inspect
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import nn

from octant_cnn.models.backbone import Backbone, Widths
from octant_cnn.models.backbone_loading import get_builtin_target, import_backbone
from octant_cnn.models.box_coding import BOX_OUTPUT_COUNT
from octant_cnn.models.detector import FrustumDetector
from octant_cnn.models.networks import Classifier, Network, Segmenter
from octant_cnn.models.octant_unet import OctantUNet
from octant_cnn.nn.initialization import initialize_he
from octant_cnn.task_specs import TASK_SPECS, TaskName, TaskSpec
from octant_cnn.validation import Config

Initialization = Literal["xavier", "he"]

UNET_NAME = "octant_unet"


class _Sizes(Config):
    encoder: dict[str, Any]
    head_widths: Widths
    dropout: list[Annotated[float, Field(ge=0, lt=1)]] = []  # noqa: RUF012

    def build_encoder(self, backbone_class: type[Backbone], channels: int) -> Backbone:
        parameters = inspect.signature(backbone_class).parameters
        if not any(p.kind == p.VAR_KEYWORD for p in parameters.values()):
            for key in self.encoder.keys() - parameters.keys():
                raise ValueError(f"there is no setting '{key}' here")
        try:
            inspect.signature(backbone_class).bind(channels, **self.encoder)
        except TypeError as error:
            raise ValueError(f"{backbone_class.__name__}: {error}") from error
        return backbone_class(channels, **self.encoder)


class _ClassifierSizes(_Sizes):
    thinning: PositiveInt = 1

    def build_classifier(
        self, backbone: type[Backbone], channels: int, category_count: int, output_count: int
    ) -> Classifier:
        encoder = self.build_encoder(backbone, channels)
        sizes = self.model_dump(exclude={"encoder"})
        return Classifier(
            encoder,
            channels=channels,
            category_count=category_count,
            output_count=output_count,
            **sizes,
        )


class _SegmenterSizes(_Sizes):
    decoder_widths: list[list[PositiveInt]]
    own_features: bool = False

    def build_segmenter(
        self,
        backbone: type[Backbone],
        channels: int,
        category_count: int,
        output_count: int,
        category_step: int = -1,
    ) -> Segmenter:
        encoder = self.build_encoder(backbone, channels)
        sizes = self.model_dump(exclude={"encoder"})
        sizes["category_step"] = category_step
        return Segmenter(
            encoder,
            channels=channels,
            category_count=category_count,
            output_count=output_count,
            **sizes,
        )


class _DetectorSizes(Config):
    mask: _SegmenterSizes
    object: dict[Literal["points"], PositiveInt] = Field(min_length=1)
    center: _ClassifierSizes
    box: _ClassifierSizes
    centered: bool


class _UNetSizes(Config):
    widths: Widths
    depths: list[PositiveInt]
    strides: list[Annotated[int, Field(ge=2, le=4)]] = Field(min_length=1, max_length=6)
    head_widths: Widths
    context_drop_rate: float = Field(default=0.0, ge=0, lt=1)


class Architecture(Config):
    task: TaskName
    backbone: str
    classes: PositiveInt
    channels: NonNegativeInt
    categories: NonNegativeInt
    sizes: dict[str, Any]
    """A task's section of a model's YAML file, after the budget and the ablations."""
    # The defaults describe the models of format version 1, which lack these fields.
    dither: NonNegativeFloat = 0.0
    initialization: Initialization = "xavier"
    batch_norm_epsilon: PositiveFloat = 1e-5
    target: str | None = None
    """The dotted path of the backbone's class, unless it is the package's own `backbone`."""

    @property
    def task_spec(self) -> TaskSpec:
        return TASK_SPECS[self.task]

    @property
    def is_unet(self) -> bool:
        """Whether it is the octant U-Net, which has its own decoder and no `Backbone`."""
        return self.backbone == UNET_NAME and self.target is None

    def build(self, trust: Sequence[str] = ()) -> nn.Module:
        """An untrained network. `import_backbone` explains `trust`."""
        network = self._build_modules(trust)
        for module in network.modules():
            if isinstance(module, Network | OctantUNet):
                module.dither = self.dither
            elif isinstance(module, nn.BatchNorm1d):
                module.eps = self.batch_norm_epsilon
        if self.initialization == "he":
            initialize_he(network)
        return network

    def _build_modules(self, trust: Sequence[str]) -> nn.Module:
        if self.is_unet:
            unet_sizes = _UNetSizes(**self.sizes).model_dump()
            return OctantUNet(channels=self.channels, output_count=self.classes, **unet_sizes)
        backbone_class = import_backbone(self.target or get_builtin_target(self.backbone), trust)
        shape = backbone_class, self.channels, self.categories
        if self.task_spec.is_classifier:
            return _ClassifierSizes(**self.sizes).build_classifier(*shape, self.classes)
        if not self.task_spec.is_detector:
            return _SegmenterSizes(**self.sizes).build_segmenter(*shape, self.classes)
        sizes = _DetectorSizes(**self.sizes)
        return FrustumDetector(
            sizes.mask.build_segmenter(*shape, output_count=2, category_step=0),
            sizes.center.build_classifier(
                import_backbone(get_builtin_target("pointnet")), 0, self.categories, output_count=3
            ),
            sizes.box.build_classifier(backbone_class, 0, self.categories, BOX_OUTPUT_COUNT),
            sizes.object["points"],
            sizes.centered,
        )
