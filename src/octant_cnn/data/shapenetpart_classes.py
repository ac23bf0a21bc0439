"""The categories and parts of ShapeNetPart, in the order of its labels."""

from itertools import accumulate

# The releases only number the parts. The names are ours.
_CATEGORIES = {
    "02691156": ("Airplane", ["body", "wing", "tail", "engine"]),
    "02773838": ("Bag", ["handle", "body"]),
    "02954340": ("Cap", ["crown", "peak"]),
    "02958343": ("Car", ["roof", "hood", "wheel", "body"]),
    "03001627": ("Chair", ["back", "seat", "leg", "arm"]),
    "03261776": ("Earphone", ["earpiece", "headband", "cable"]),
    "03467517": ("Guitar", ["head", "neck", "body"]),
    "03624134": ("Knife", ["blade", "handle"]),
    "03636649": ("Lamp", ["base", "shade", "canopy", "pole"]),
    "03642806": ("Laptop", ["keyboard", "screen"]),
    "03790512": ("Motorbike", ["tank", "seat", "wheel", "handle", "light", "body"]),
    "03797390": ("Mug", ["handle", "body"]),
    "03948459": ("Pistol", ["barrel", "handle", "trigger"]),
    "04099429": ("Rocket", ["body", "fin", "nose"]),
    "04225987": ("Skateboard", ["wheel", "deck", "axle"]),
    "04379243": ("Table", ["top", "leg", "support"]),
}
_ENDS = accumulate(len(parts) for _, parts in _CATEGORIES.values())

SYNSETS = tuple(_CATEGORIES)
CATEGORY_NAMES = tuple(name for name, _ in _CATEGORIES.values())
PART_NAMES = tuple(f"{name} {part}" for name, parts in _CATEGORIES.values() for part in parts)
CATEGORY_PARTS = tuple(
    range(end - len(parts), end)
    for (_, parts), end in zip(_CATEGORIES.values(), _ENDS, strict=True)
)
