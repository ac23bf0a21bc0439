"""The result of a model for one cloud."""

from functools import cached_property

import numpy as np

from octant_cnn.io.clouds import NO_LABEL


class Prediction:
    """One label for a shape, or one for each point, in the order of the input.

    A point with NaN coordinates, or flagged as noise, has the label -1 and zero probabilities.
    """

    def __init__(
        self,
        table: np.ndarray,
        row_indices: np.ndarray | None = None,
        heights: np.ndarray | None = None,
    ) -> None:
        """`table` holds (C,) probabilities for a shape, or (M, C) for points.

        `row_indices` (N,) gives each point's row in `table`, and is negative for no label.
        `heights` (M,) are those above the ground.
        """
        self._table, self._row_indices = table, row_indices
        self.height_above_ground = (
            None if heights is None else self._expand_to_points(heights, np.nan)
        )
        """(N,) metres, if they were requested; NaN for a point without a label."""
        self.kept_codes: tuple[np.ndarray, np.ndarray] | None = None
        """The indices of the noise points, and the class codes that they have in the file."""

    @cached_property
    def labels(self) -> np.ndarray:
        """Indices into the model's `class_names`: a scalar, or (N,)."""
        return self._expand_to_points(self._best_indices, NO_LABEL)

    @cached_property
    def confidence(self) -> np.ndarray:
        """The probability of each label."""
        # Several times faster than a maximum over a short last axis.
        values = np.take_along_axis(self._table, self._best_indices[..., None], axis=-1)
        return self._expand_to_points(values[..., 0][()], 0)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """(C,) or (N, C). Computed on first use, since they can be larger than the scan."""
        return self._expand_to_points(self._table, 0)

    def select_probabilities(self, point_indices: np.ndarray) -> np.ndarray:
        """The (M, C) probabilities of (M,) points that have a label."""
        rows = point_indices if self._row_indices is None else self._row_indices[point_indices]
        return self._table[rows]

    @cached_property
    def _best_indices(self) -> np.ndarray:
        return self._table.argmax(axis=-1)

    def _expand_to_points(self, values: np.ndarray, fill_value: float) -> np.ndarray:
        if self._row_indices is None:
            return values
        expanded = values.take(self._row_indices, axis=0)
        expanded[self._row_indices < 0] = fill_value
        return expanded
