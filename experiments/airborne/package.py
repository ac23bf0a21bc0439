"""Save a finished run's model as the packaged `airborne`.

    python -m experiments.airborne.package RUN/model.pt src/octant_cnn/trained/airborne.pt

The weights stay as they are. The card loses the run's path.
"""

import sys
from pathlib import Path

from octant_cnn.checkpoint.serialization import load_model, save_model

TRAINED_ON = "Tiles of IGN's Lidar HD (Licence Ouverte 2.0) and of AHN (CC0), and generated scenes"


def main(source: Path, target: Path) -> None:
    card, network = load_model(source)
    options = {key: value for key, value in card.dataset.options.items() if key != "root"}
    changes = {
        "dataset": card.dataset.model_copy(update={"options": options}),
        "trained_on": TRAINED_ON,
        "las_classification": True,
    }
    save_model(target, card.model_copy(update=changes), network)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
