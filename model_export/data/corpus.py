"""The real tiles that a run learns from and is validated on."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from api_schemas.model_card import Credit, ModelClass
from model_export.data.anchors import Anchors, group_by_class, pick_anchor
from model_export.data.tiles import Tile

# Balancing evens out the chances of being a crop's anchor: 0 leaves them in proportion to the points, 1 equalises them.
SITE_BALANCING = 0.55
CLASS_BALANCING = 0.5
AMBIGUOUS_BOOST = 0.5  # a point that may be one of several classes is less informative


@dataclass
class Corpus:
    """Training and validation tiles, with their classes."""

    classes: list[ModelClass]
    files: int  # how many the training tiles are from
    tiles: list[Tile]
    validation: list[Tile] = field(default_factory=list)
    credits: list[Credit] = field(default_factory=list)
    boosts: dict[int, float] = field(default_factory=dict)  # factors on the chance of a set of classes as an anchor
    hills: list[np.ndarray] = field(default_factory=list)  # terrain rasters that crops may be laid over

    def __post_init__(self) -> None:
        self._groups: list[Anchors] = []
        for tile in self.tiles:
            self._groups += group_by_class(tile)
        self._weights = self._group_weights()

    def _group_weights(self) -> np.ndarray:
        """Each group's relative chance. Sites and classes are balanced, so that large fields do not crowd out towns."""
        groups = self._groups
        site_points: Counter[tuple[str, int]] = Counter()  # by site and set of classes
        for group in groups:
            site_points[group.tile.site, group.allowed] += len(group.points)
        weights = np.empty(len(groups))
        for index, group in enumerate(groups):
            weights[index] = len(group.points) * site_points[group.tile.site, group.allowed] ** -SITE_BALANCING

        group_sets = np.array([group.allowed for group in groups], np.uint64)
        class_sets, set_of_group = np.unique(group_sets, return_inverse=True)
        boosts = [self._boost(class_set) for class_set in class_sets.tolist()]
        set_totals = np.bincount(set_of_group, weights)
        set_factors = boosts / set_totals**CLASS_BALANCING
        return weights * set_factors[set_of_group]

    def _boost(self, class_set: int) -> float:
        boost = self.boosts.get(class_set, 1)
        return boost * AMBIGUOUS_BOOST if class_set.bit_count() > 1 else boost

    def pick(self, rng: np.random.Generator) -> tuple[Tile, int]:
        """A training tile, and the index of a labelled point in it to crop around."""
        return pick_anchor(self._groups, self._weights, rng)

    def class_points(self) -> list[int]:
        """For each class, the number of training points that can only be it."""
        points_by_set: Counter[int] = Counter()
        for group in self._groups:
            points_by_set[group.allowed] += len(group.points)
        return [points_by_set[1 << index] for index in range(len(self.classes))]
