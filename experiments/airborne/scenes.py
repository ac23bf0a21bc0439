"""Generated airborne surveys, with what the real training tiles lack.

That is hills, forests, detached houses, wide flat roofs and towns on slopes and terraces, at any
density. Pulses fall vertically. Each ends on the ground or on a solid, unless foliage stops it
earlier.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from experiments.airborne.terrain import (
    CELL_SIZE,
    add_platforms,
    generate_terrain,
    look_up,
    sample_field,
)

OTHER, GROUND, LOW_VEGETATION, BUILDING = 1, 2, 3, 6
VEGETATION_HEIGHTS = (0.5, 1.5)  # metres, the limits of the classes 3, 4 and 5 in Lidar HD
_MIN_RETURN_GAP = 1.0  # metres

# For each land use: the fraction of the ground under buildings, their typical length, their maximum
# height, the probability of a flat roof, and the maximum fraction under trees.
_LAND_USES = {
    "suburb": (0.16, 13, 7, 0.15, 0.5),
    "village": (0.04, 14, 7, 0.1, 0.9),
    "town": (0.4, 24, 22, 0.45, 0.25),
    "industry": (0.3, 60, 13, 0.8, 0.15),
    "forest": (0.001, 10, 5, 0.2, 2.5),
}


class Survey:
    """A random scene. `scan` returns its points.

    With `in_leaf` it is a suburb or a village, whose crowns and hedges stop nearly every pulse.
    """

    def __init__(self, rng: np.random.Generator, *, in_leaf: bool = False) -> None:
        self.rng, self.density = rng, 0.17 * 110 ** (rng.random() ** 1.3)  # pulses a square metre
        self.in_leaf = in_leaf
        if in_leaf:
            self.density = 1.2 * 15 ** (rng.random() ** 0.7)
        self.side = float(np.clip(np.sqrt(20_000 / self.density), 55, 300))
        self.terrain = generate_terrain(self.side, rng)
        self.xy = self._sample_pulses()
        self._tree = KDTree(self.xy)
        self._is_built = np.zeros(self.terrain.shape, bool)
        self._solids: list[tuple[np.ndarray, np.ndarray, int]] = []  # pulses, heights, class
        self._foliage: list[np.ndarray] = [np.empty((0, 3))]  # pulse, height, opacity
        self._wall_fraction = rng.choice([0.0, 0.04, 0.12])

    def _sample_pulses(self) -> np.ndarray:
        rng, count = self.rng, int(self.density * self.side**2)
        if rng.random() < 0.3:
            return rng.uniform(0, self.side, (count, 2))
        aspect = np.array([1, -1]) * rng.uniform(0, 0.5)
        steps = np.exp(aspect) / np.sqrt(self.density)  # scan lines
        grid = np.stack(np.meshgrid(*(np.arange(0, self.side, s) for s in steps)), -1).reshape(
            -1, 2
        )
        return grid + rng.normal(size=grid.shape) * steps * rng.uniform(0.03, 0.3)

    def _find_pulses(self, center: np.ndarray, radius: float) -> np.ndarray:
        return np.array(self._tree.query_ball_point(center, radius, return_sorted=False), int)

    def _find_in_box(self, center: np.ndarray, size: np.ndarray, angle: float) -> tuple:
        """The pulses within a rectangle, and their (K, 2) distances from its sides."""
        pulses = self._find_pulses(center, float(np.hypot(*size)) / 2)
        insets = size / 2 - np.abs((self.xy[pulses] - center) @ _build_rotation(angle))
        inside = insets.min(axis=1) > 0
        return pulses[inside], insets[inside]

    def _get_height(self, position: np.ndarray) -> float:
        return self.terrain[self._get_cell(position)]

    def _get_cell(self, position: np.ndarray) -> tuple:
        return tuple(min(max(int(v / CELL_SIZE), 0), len(self.terrain) - 1) for v in position)

    def _add_building(
        self, center: np.ndarray, length: float, max_height: float, flat: bool
    ) -> None:
        rng, angle = self.rng, self._street_angle + self.rng.normal(0, 0.15)
        size = np.array([length, length * rng.uniform(0.4, 0.9)])
        reach = int((np.hypot(*size) / 2 + 8) / CELL_SIZE)
        window = tuple(slice(max(c - reach, 0), c + reach) for c in self._get_cell(center))
        cells = np.indices(self.terrain[window].shape).transpose(1, 2, 0) + [
            s.start for s in window
        ]
        local = (cells * CELL_SIZE - center) @ _build_rotation(angle)
        distances = (np.abs(local) - size / 2).max(axis=2)
        if self._is_built[window][distances < 0].mean() > 0.15:
            return
        if rng.random() < 0.6:  # a level yard, cut into the slope
            blend = ((rng.uniform(1, 7) - distances) / rng.uniform(0.5, 4)).clip(0, 1)
            blend *= ~self._is_built[window]
            self.terrain[window] += blend * (self._get_height(center) - self.terrain[window])
        self._is_built[window] |= distances < 0.5
        base = np.quantile(self.terrain[window][distances < 0], 0.85)
        eaves = rng.uniform(2.3, max_height if length > 7 else 3)
        pitch = rng.uniform(0, 0.04) if flat else rng.uniform(0.25, 1.1) * min(1, 14 / size[1])
        for wing in range(rng.integers(1, 4)):
            pulses, insets = self._find_in_box(center, size, angle)
            is_hipped = rng.random() < 0.4
            heights = base + eaves + pitch * (insets.min(axis=1) if is_hipped else insets[:, 1])
            edge = insets.min(axis=1)
            if flat and rng.random() < 0.4:
                heights += (edge < 0.4) * rng.uniform(0.2, 1)  # a parapet
            on_wall = edge < eaves * self._wall_fraction * rng.random()
            heights[on_wall] = base + eaves * rng.random(on_wall.sum())
            keep = edge < rng.uniform(8, 14) if length > 35 and rng.random() < 0.2 else edge > 0
            self._solids.append((pulses[keep], heights[keep], BUILDING))
            for _ in range(rng.poisson(size.prod() / 250) if keep.all() else 0):
                position = center + _build_rotation(angle) @ (size * rng.uniform(-0.35, 0.35, 2))
                on_top = np.abs(self.xy[pulses] - position).max(axis=1) < rng.uniform(0.3, 2)
                self._solids.append(
                    (pulses[on_top], heights[on_top] + rng.uniform(0.5, 2), BUILDING)
                )
            center = center + _build_rotation(angle) @ (size * rng.uniform(-0.5, 0.5, 2))
            size, angle = size * rng.uniform(0.45, 0.9), angle + np.pi / 2 * (wing == 0)
            eaves = max(2.3, eaves * rng.uniform(0.5, 1.2))

    def _add_plant(self, center: np.ndarray, height: float, radius: float, opacity: float) -> None:
        rng, pulses = self.rng, self._find_pulses(center, radius)
        if not len(pulses):
            return
        offsets = self.xy[pulses] - center
        lobes = np.sin(offsets @ rng.normal(0, 2.5 / radius, (2, 3)) + rng.uniform(0, 7, 3)).mean(
            axis=1
        )
        radial = np.hypot(*offsets.T) / radius * (1.15 + 0.3 * lobes)
        pulses, lobes, radial = pulses[radial < 1], lobes[radial < 1], radial[radial < 1]
        depth = height * rng.uniform(0.45, 0.85)
        profile = 1 - radial if rng.random() < self._conifer_fraction else np.sqrt(1 - radial**2)
        tops = self._get_height(center) + height - depth + depth * profile + 0.2 * radius * lobes
        for mean_depth, probability in (
            (0.03 + 0.12 * radius * (1.2 - opacity), 0.9),
            (depth / 3, 0.55),
            (depth / 1.5, 0.3),
        ):
            hit = rng.random(len(pulses)) < probability * (0.5 + opacity / 2)
            heights = tops[hit] - rng.exponential(mean_depth, hit.sum())
            self._foliage.append(
                np.column_stack([pulses[hit], heights, np.full(hit.sum(), opacity)])
            )

    def _sample_sites(self, count: float, wavelength: float, coverage: float) -> np.ndarray:
        """Positions in patches that cover a fraction of the scene, off the buildings."""
        field = sample_field(self.side, wavelength, self.rng)
        sites = self.rng.uniform(0, self.side, (self.rng.poisson(count), 2))
        is_free = ~self._is_built[*(sites / CELL_SIZE).astype(int).T]
        return sites[is_free & (look_up(field, sites) <= np.quantile(field[::4, ::4], coverage))]

    def _add_vegetation(self, tree_cover: float) -> None:
        rng, area = self.rng, self.side**2
        self._conifer_fraction, height = (
            rng.random() ** 2,
            rng.uniform(7, 30 if tree_cover > 1 else 18),
        )
        radius, opacity = (
            rng.uniform(1.2, 2) + height * rng.uniform(0.06, 0.2),
            rng.uniform(0.15, 0.8),
        )
        if self.in_leaf:
            opacity = rng.uniform(0.75, 1)
        count = tree_cover * rng.uniform(0.4, 1) * area / (np.pi * radius**2)
        for site in self._sample_sites(1.5 * count, 70, rng.uniform(0.5, 1)):
            scale = rng.uniform(0.25 if self.in_leaf else 0.4, 1.3)
            self._add_plant(site, height * scale, radius * scale * rng.uniform(0.8, 1.3), opacity)
        for site in self._sample_sites(min(1500, area * 0.04 * rng.random() ** 2), 30, 0.6):
            size = rng.uniform(0.6, 3.5)
            self._add_plant(site, size, rng.uniform(0.5, 1) + size / 2, rng.uniform(0.5, 0.95))
        if rng.random() < 0.4 and not self.in_leaf:  # undergrowth
            in_patch = look_up(sample_field(self.side, 25, rng), self.xy) > rng.uniform(0, 1.2)
            pulses = np.flatnonzero(in_patch & (rng.random(len(self.xy)) < rng.uniform(0.1, 0.6)))
            heights = 0.12 + rng.exponential(rng.uniform(0.1, 0.6), len(pulses))
            heights += look_up(self.terrain, self.xy[pulses])
            self._foliage.append(np.column_stack([pulses, heights, np.ones(len(pulses))]))

    def _add_street_objects(self, building_cover: float) -> None:
        """Hedges, fences and vehicles, and sometimes a bridge or a power line."""
        rng = self.rng
        for site in self._sample_sites(self.side**2 * min(building_cover, 0.16) / 30, 60, 0.8):
            kind, angle = (
                rng.choice(3, p=[0.7, 0.1, 0.2] if self.in_leaf else [0.35, 0.15, 0.5]),
                self._street_angle + np.pi / 2 * rng.integers(2),
            )
            length, width, height = [
                (rng.uniform(6, 30), rng.uniform(0.8, 2.5), rng.uniform(1, 3.5)),
                (rng.uniform(6, 30), 0.2, rng.uniform(0.8, 2)),
                (4.3, 1.8, 1.5) if rng.random() < 0.9 else (rng.uniform(6, 14), 2.4, 3),
            ][kind]
            if kind == 0 and self.in_leaf:
                width, height = width * rng.uniform(0.8, 1.6), height * rng.uniform(0.7, 1.4)
            pulses, insets = self._find_in_box(site, np.array([length, width]), angle)
            ground = look_up(self.terrain, self.xy[pulses])
            if kind == 0:
                heights = height * (0.75 + 0.25 * (2 * insets[:, 1] / width) ** 0.5)
                depth, opacity = rng.uniform(0.08, 0.35), 0.8
                if self.in_leaf:  # clipped, with points on its sides
                    depth, opacity = depth / 2, 0.97
                    heights *= np.where(insets[:, 1] < 0.2, rng.uniform(0.3, 1, len(pulses)), 1)
                heights += ground - rng.exponential(depth, len(pulses))
                self._foliage.append(
                    np.column_stack([pulses, heights, np.full(len(pulses), opacity)])
                )
            else:
                profile = (
                    (0.5 + 0.4 * insets[:, 0]).clip(max=1)
                    if kind == 2
                    else rng.uniform(0.4, 1, len(pulses))
                )
                self._solids.append((pulses, ground + height * profile, OTHER))
        for is_bridge in (True, False):
            if rng.random() < 0.25:
                ends = rng.uniform(0.1, 0.9, (2, 2)) * self.side
                direction, length = ends[1] - ends[0], float(np.hypot(*(ends[1] - ends[0])))
                size = np.array([length, rng.uniform(4, 14) if is_bridge else 0.15])
                pulses, _ = self._find_in_box(ends.mean(axis=0), size, np.arctan2(*direction[::-1]))
                along = (self.xy[pulses] - ends[0]) @ direction / length**2
                heights = np.interp(along, [0, 1], look_up(self.terrain, ends))
                heights += (
                    min(6, length / 15) * np.sin(np.pi * along) if is_bridge else rng.uniform(8, 25)
                )
                self._solids.append((pulses, heights, OTHER))

    def scan(self) -> dict[str, np.ndarray]:
        """The values of the LAS dimensions, by name."""
        rng = self.rng
        land_use = rng.choice(list(_LAND_USES), p=[0.28, 0.17, 0.2, 0.13, 0.22])
        if self.in_leaf:
            land_use = rng.choice(["suburb", "village"], p=[0.65, 0.35])
        cover, length, max_height, flat_probability, tree_cover = _LAND_USES[land_use]
        self._street_angle, length = rng.uniform(0, np.pi), min(length, self.side / 3)
        if land_use != "forest" and rng.random() < 0.55:
            platform_count = 1 + rng.poisson(rng.random() * self.side / 20)
            add_platforms(self.terrain, platform_count, self._street_angle, rng)
        for site in self._sample_sites(1.6 * cover * self.side**2 / length**2 + 1, 150, 0.8):
            scale = rng.uniform(0.25, 0.45) if rng.random() < 0.2 else rng.lognormal(0, 0.35)
            self._add_building(site, length * scale, max_height, rng.random() < flat_probability)
        self.terrain = ndimage.uniform_filter(self.terrain, 2)
        self._add_vegetation(tree_cover)
        self._add_street_objects(cover)
        return self._trace_pulses()

    def _trace_pulses(self) -> dict[str, np.ndarray]:
        rng, ground = self.rng, look_up(self.terrain, self.xy)
        surface, codes = ground.copy(), np.full(len(ground), GROUND)
        for pulses, heights, code in self._solids:
            is_above = heights > np.maximum(surface[pulses], ground[pulses] + 0.3)
            surface[pulses[is_above]], codes[pulses[is_above]] = heights[is_above], code
        pulses, heights, opacities = np.concatenate(self._foliage).T
        pulses = pulses.astype(int)
        keep = heights > surface[pulses] + np.where(codes[pulses] == GROUND, 0.12, 1)
        pulses, heights, opacities = pulses[keep], heights[keep], opacities[keep]
        plant_codes = LOW_VEGETATION + np.digitize(heights - ground[pulses], VEGETATION_HEIGHTS)
        pulses, z, codes, stops = (
            np.concatenate(pair)
            for pair in (
                (pulses, np.arange(len(ground))),
                (heights, surface),
                (plant_codes, codes),
                (rng.random(len(pulses)) < opacities, np.ones(len(ground), bool)),
            )
        )
        order = np.lexsort((-z, pulses))
        pulses, z, codes, stops = pulses[order], z[order], codes[order], stops[order]
        first, earlier_stops = pulses.searchsorted(pulses), stops.cumsum() - stops
        is_resolved = (first == np.arange(len(z))) | (np.roll(z, 1) - z > _MIN_RETURN_GAP)
        keep = (earlier_stops == earlier_stops[first]) & is_resolved
        pulses, z, codes = pulses[keep], z[keep], codes[keep]
        numbers = np.arange(len(z)) - pulses.searchsorted(pulses) + 1
        counts = np.bincount(pulses)[pulses]
        noise = rng.uniform(0.01, 0.04) * (2 if self.density < 1 else 1)
        if self.in_leaf and self.density < 4:  # an older sensor
            noise *= 3.5
        xy = self.xy[pulses] + (z - ground[pulses])[:, None] * (codes != BUILDING)[
            :, None
        ] * rng.normal(0, 0.03, 2)
        x, y = (xy + rng.normal(0, noise, xy.shape)).T
        # Older sensors record only the first and the last return.
        keep = (numbers == 1) | (numbers == counts) | (rng.random() < 0.7)
        if self.density < 1.5 and rng.random() < 0.3:  # or only the last, without its number
            keep, numbers, counts = numbers == counts, np.ones_like(numbers), np.ones_like(counts)
        fields = {"x": x, "y": y, "z": z + rng.normal(0, noise, len(z)), "classification": codes}
        fields |= {"return_number": numbers.clip(max=15), "number_of_returns": counts.clip(max=15)}
        return {name: values[keep] for name, values in fields.items()}


def _build_rotation(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
