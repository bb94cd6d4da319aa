"""Anchors: the labelled points that crops are cut around. They are drawn by class, so that rare classes are seen."""

from dataclasses import dataclass

import numpy as np

from model_export.data.tiles import Tile

TOWER_BOOST = 3  # a factor on their chance as anchors: towers have few points, and look much like bare trees


@dataclass
class Anchors:
    """The points of one tile that share a set of classes."""

    tile: Tile
    allowed: int  # the set, as in `Points.allowed`
    points: np.ndarray  # int32 indices into the tile's points


def group_by_class(tile: Tile) -> list[Anchors]:
    """The tile's labelled points, in one group for each set of classes."""
    allowed = tile.points.allowed
    groups = []
    for class_set in np.unique_counts(allowed).values.tolist():
        if class_set:
            indices = np.flatnonzero(allowed == class_set).astype(np.int32)
            groups.append(Anchors(tile, class_set, indices))
    return groups


def pick_anchor(groups: list[Anchors], weights: np.ndarray, rng: np.random.Generator) -> tuple[Tile, int]:
    """A tile and the index of a random point in it, from a group that is drawn in proportion to `weights`."""
    group = groups[rng.choice(len(groups), p=weights / weights.sum())]
    return group.tile, int(rng.choice(group.points))
