"""Random crops of real and simulated tiles, with their surroundings."""

import numpy as np

from api_schemas.model_card import Preprocessing
from model_export.data import augmentation
from model_export.data.corpus import Corpus
from model_export.data.scenes import pick_simulated
from model_export.data.tiles import CLASS_BIT, Points, Tile
from model_export.recipe import Recipe, Variety
from tilelabel.geometry.surfaces import EMPTY
from tilelabel.geometry.voxels import MM_PER_METRE, voxelize
from tilelabel.geometry.wide_context import CELLS_PER_BLOCK, REACH, WideContext, describe_wide_context
from tilelabel.inference.potentials import crop_around

SPARSEST = 0.15  # points per m², in a recipe with variety
THINNEST = 0.5  # of a tile's points, in one without
WIDEST = 160  # voxels across a square crop


def random_crop(
    corpus: Corpus, recipe: Recipe, step: int, is_simulated: bool, rng: np.random.Generator
) -> tuple[Points, WideContext]:
    variety, settings = recipe.variety, recipe.preprocessing
    tile, anchor = pick_simulated(recipe, variety, step, rng) if variety and is_simulated else corpus.pick(rng)
    density, sparsest = tile.density, SPARSEST if variety else THINNEST * tile.density
    if density > sparsest and rng.random() < (0.2 if is_simulated else 0.6):
        density *= (sparsest / density) ** (rng.random() ** 1.5)
    voxel = settings.voxel_width
    occupancy = -np.expm1(-density * voxel**2)  # sparser crops are wider, so that all cost about the same
    if recipe.crop_columns:
        reach = voxel * min(np.sqrt(recipe.crop_columns * 2 ** rng.uniform(-1, 1) / occupancy), WIDEST) / 2
        points = _cut(tile, anchor, density, reach, rng)
    else:
        reach = 1.6 * (settings.crop_radius or voxel * min(np.sqrt(settings.crop_voxels / occupancy / np.pi), WIDEST))
        points = _ball(tile, anchor, reach, settings, rng)
    cell = settings.block_size / CELLS_PER_BLOCK
    lowest, corner = _lowest_around(points, tile.lowest(cell, density), tile.points.xyz[anchor, :2], cell)

    if variety:
        if rng.random() < variety.pasted:
            donor, donor_anchor = corpus.pick(rng)
            if donor.density > density / 2:
                points = augmentation.paste(points, _cut(donor, donor_anchor, density, reach, rng), rng)
        points = augmentation.vary_returns(points, rng) if is_simulated else _vary_real(points, variety, density, rng)
        if not is_simulated and rng.random() < variety.bent and CLASS_BIT["water"] not in points.allowed:  # it is level
            hills, filled = augmentation.random_hills(corpus.hills, rng), np.argwhere(lowest != EMPTY)
            points.xyz[:, 2] += hills(points.xyz[:, :2])
            lowest[tuple(filled.T)] += (hills(corner + (filled + 0.5 - REACH) * cell) * MM_PER_METRE).astype(np.int32)
        if rng.random() < 0.1:
            points = augmentation.add_noise(points, rng)
    elif settings.channels:
        points.channels = (points.channels * rng.uniform(0.85, 1.15)).clip(0, 255).astype(np.uint8)  # other light

    rotation, shift = augmentation.random_rotation(rng), rng.uniform(-10, 10, 3)  # the shift moves the voxel grids
    points.xyz = points.xyz @ rotation.T.astype(np.float32) + shift.astype(np.float32)
    wide_context = describe_wide_context(lowest, cell * MM_PER_METRE, tuple(corner * MM_PER_METRE))
    return points, wide_context.rotated(rotation[:2, :2], shift[:2] * MM_PER_METRE)


def _vary_real(points: Points, variety: Variety, density: float, rng: np.random.Generator) -> Points:
    if rng.random() < variety.hedges:
        augmentation.plant_hedges(points, rng)
    vary = augmentation.close_crowns if rng.random() < variety.closed_crowns else augmentation.vary_returns
    points = vary(points, rng)
    if rng.random() < 0.3:  # a less precise sensor
        error = rng.uniform(0, 0.12 if density < 2 else 0.05) * np.array([2, 2, 1], np.float32)
        points.xyz += error * rng.standard_normal(points.xyz.shape, np.float32)
    return points


def _ball(tile: Tile, anchor: int, reach: float, settings: Preprocessing, rng: np.random.Generator) -> Points:
    """The papers' crop, with the anchor as its last point, at the origin."""
    x, y, _ = tile.points.xyz[anchor]
    points = tile.points[np.append(tile.around(x, y, reach), anchor)]
    points.xyz -= tile.points.xyz[anchor]
    grid = voxelize(points.millimetres(), *settings.voxel_mm)
    is_inside = np.zeros(len(grid.centres), bool)
    is_inside[crop_around(grid.centres, rng.uniform(-0.2, 0.2, 3) * reach * MM_PER_METRE, settings)[0]] = True
    is_inside[grid.voxel_of_point[-1]] = True
    return points[np.flatnonzero(is_inside[grid.voxel_of_point])]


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
    first, past = np.array([west, south]) - REACH, np.array([east, north]) + REACH + 1
    window = lowest[max(first[0], 0) : past[0], max(first[1], 0) : past[1]]
    before = (-first).clip(0)
    window = np.pad(window, np.transpose([before, past - first - before - window.shape]), constant_values=EMPTY)
    return window, np.array([west, south]) * cell - origin
