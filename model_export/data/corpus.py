"""The real tiles that a run learns from and is validated on."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from api_schemas.model_card import Credit, ModelClass
from model_export.data.tiles import Tile, group_by_class, pick_anchor


@dataclass
class Corpus:
    classes: list[ModelClass]
    files: int
    tiles: list[Tile]
    validation: list[Tile] = field(default_factory=list)
    credits: list[Credit] = field(default_factory=list)
    boosts: dict[int, float] = field(default_factory=dict)  # to the chance of a set of classes as a crop's anchor
    hills: list[np.ndarray] = field(default_factory=list)  # terrains that other tiles may be laid over

    def __post_init__(self) -> None:
        """Flatten the shares of sites and classes, so that a few large fields do not crowd out the towns."""
        self._groups = groups = [group for tile in self.tiles for group in group_by_class(tile)]
        site_points: Counter[tuple[str, int]] = Counter()
        for group in groups:
            site_points[group.tile.site, group.allowed] += len(group.points)
        weights = np.array([len(g.points) * site_points[g.tile.site, g.allowed] ** -0.55 for g in groups])
        sets, set_of_group = np.unique(np.array([group.allowed for group in groups], np.uint64), return_inverse=True)
        # A point that may be one of several classes teaches less.
        boosts = [self.boosts.get(each, 1) * (0.5 if each.bit_count() > 1 else 1) for each in sets.tolist()]
        self._weights = weights * (boosts / np.bincount(set_of_group, weights) ** 0.5)[set_of_group]

    def pick(self, rng: np.random.Generator) -> tuple[Tile, int]:
        return pick_anchor(self._groups, self._weights, rng)

    def class_points(self) -> list[int]:
        """For each class, the training points that can only be it."""
        bits = [1 << index for index in range(len(self.classes))]
        return [sum(len(group.points) for group in self._groups if group.allowed == bit) for bit in bits]
