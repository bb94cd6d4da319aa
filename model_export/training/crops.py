"""Random crops of real and simulated tiles, with their surroundings."""

import numpy as np

from model_export.presets import Recipe
from model_export.training import augmentation
from model_export.training.corpus import Corpus
from model_export.training.scenes import pick_simulated
from model_export.training.tiles import CLASS_BIT, Points, Tile
from tilelabel.geometry.surfaces import EMPTY
from tilelabel.geometry.surroundings import CELLS_PER_BLOCK, REACH, Surroundings, describe_surroundings
from tilelabel.geometry.voxels import MM_PER_METRE

SPARSEST = 0.15  # points per m²
WIDEST = 160  # voxels across a crop


def random_crop(
    corpus: Corpus, recipe: Recipe, step: int, is_simulated: bool, rng: np.random.Generator
) -> tuple[Points, Surroundings]:
    tile, anchor = pick_simulated(recipe, step, rng) if is_simulated else corpus.pick(rng)
    density = tile.density
    if density > SPARSEST and rng.random() < (0.2 if is_simulated else 0.6):
        density *= (SPARSEST / density) ** (rng.random() ** 1.5)
    voxel = recipe.preprocessing.voxel_width
    occupancy = -np.expm1(-density * voxel**2)  # sparser crops are wider, so that all cost about the same
    reach = voxel * min(np.sqrt(recipe.crop_columns * 2 ** rng.uniform(-1, 1) / occupancy), WIDEST) / 2
    points = _cut(tile, anchor, density, reach, rng)
    cell = recipe.preprocessing.block_size / CELLS_PER_BLOCK
    lowest, corner = _lowest_around(points, tile.lowest(cell, density), tile.points.xyz[anchor, :2], cell)

    if rng.random() < recipe.pasted:
        donor, donor_anchor = corpus.pick(rng)
        if donor.density > density / 2:
            points = augmentation.paste(points, _cut(donor, donor_anchor, density, reach, rng), rng)
    # No draw without hedges: one would change every later crop of the shipped model's first stage.
    if not is_simulated and recipe.hedges and rng.random() < recipe.hedges:
        augmentation.plant_hedges(points, rng)
    if not is_simulated and rng.random() < recipe.closed_crowns:
        points = augmentation.close_crowns(points, rng)
    else:
        points = augmentation.vary_returns(points, rng)
    if not is_simulated and rng.random() < recipe.bent and CLASS_BIT["water"] not in points.allowed:  # water is level
        hills, filled = augmentation.random_hills(corpus.hills, rng), np.argwhere(lowest != EMPTY)
        points.xyz[:, 2] += hills(points.xyz[:, :2])
        lowest[tuple(filled.T)] += (hills(corner + (filled + 0.5 - REACH) * cell) * MM_PER_METRE).astype(np.int32)
    if not is_simulated and rng.random() < 0.3:  # a less precise sensor
        error = rng.uniform(0, 0.12 if density < 2 else 0.05) * np.array([2, 2, 1], np.float32)
        points.xyz += error * rng.standard_normal(points.xyz.shape, np.float32)
    if rng.random() < 0.1:
        points = augmentation.add_noise(points, rng)

    turn, shift = augmentation.random_turn(rng), rng.uniform(-10, 10, 3)  # the shift moves the voxel grids
    points.xyz = points.xyz @ turn.T.astype(np.float32) + shift.astype(np.float32)
    surroundings = describe_surroundings(lowest, cell * MM_PER_METRE, tuple(corner * MM_PER_METRE))
    return points, surroundings.turned(turn[:2, :2], shift[:2] * MM_PER_METRE)


def _cut(tile: Tile, anchor: int, density: float, reach: float, rng: np.random.Generator) -> Points:
    """A thinned square that holds the anchor as its last point, at the origin."""
    centre = tile.points.xyz[anchor, :2] + rng.uniform(-0.6, 0.6, 2) * reach
    centre = np.clip(centre, np.minimum(reach, tile.extent / 2), np.maximum(tile.extent - reach, tile.extent / 2))
    chosen = tile.around(centre[0], centre[1], reach)
    if density < tile.density:
        chosen = chosen[rng.random(len(chosen), np.float32) < density / tile.density]
    points = tile.points[np.append(chosen[chosen != anchor], anchor)]
    points.xyz -= tile.points.xyz[anchor]
    return points


def _lowest_around(
    points: Points, lowest: np.ndarray, origin: np.ndarray, cell: float
) -> tuple[np.ndarray, np.ndarray]:
    """The crop's cells of its tile's raster with a margin of REACH, and the corner of the first in the crop's frame."""
    x, y = points.xyz[:, 0], points.xyz[:, 1]
    bounds = np.add([[x.min(), y.min()], [x.max(), y.max()]], origin)
    (west, south), (east, north) = (bounds // cell).clip(0).astype(int)
    window = np.pad(lowest, REACH, constant_values=EMPTY)[west : east + 2 * REACH + 1, south : north + 2 * REACH + 1]
    return window, np.array([west, south]) * cell - origin
