"""Random crops of real and simulated tiles, with their wide context."""

import numpy as np

from api_schemas.model_card import Preprocessing
from model_export.data import augmentation, scan_faults
from model_export.data.airborne_classes import CLASS_BIT
from model_export.data.corpus import Corpus
from model_export.data.crop_context import CropContext
from model_export.data.points import Points
from model_export.data.scenes import pick_simulated
from model_export.data.tiles import Tile
from model_export.recipe import Recipe, Variety
from tilelabel.geometry.voxels import MM_PER_METRE, voxelize
from tilelabel.geometry.wide_context import CELLS_PER_BLOCK, WideContext
from tilelabel.inference.potentials import crop_around

SPARSEST = 0.15  # points per m² that crops are thinned to, in a recipe with variety
THINNEST = 0.5  # the least share of a tile's points that a crop keeps, in a recipe without variety
WIDEST = 160  # voxels across a square crop
THINNED_REAL = 0.5  # the chance that a real crop is thinned
THINNED_SIMULATED = 0.15
NEAR_AN_EDGE = 0.25  # of the crops, whose wide context is cut off as if the tile ended
LARGEST_SHIFT = 10  # metres; it moves the voxel grids
IMPRECISE = 0.3  # of the real crops, that get the errors of a less precise sensor
BRIGHTNESS = (0.85, 1.15)  # factors on colour and intensity
BALL_MARGIN = 1.6  # radii that are cut out for a ball, since its middle is moved off the anchor


def random_crop(
    corpus: Corpus, recipe: Recipe, step: int, is_simulated: bool, rng: np.random.Generator
) -> tuple[Points, WideContext]:
    """A thinned, augmented and rotated crop in metres, with the wide context that serving would give it."""
    variety = recipe.variety
    tile, anchor = pick_simulated(recipe, variety, step, rng) if variety and is_simulated else corpus.pick(rng)
    is_normalised = variety is not None and rng.random() < variety.normalised
    if is_normalised:
        tile = tile.normalised
    density = tile.density
    sparsest = SPARSEST if variety else THINNEST * density
    can_thin = recipe.crop_columns is not None and density > sparsest  # the papers' crops keep every point
    if can_thin and rng.random() < (THINNED_SIMULATED if is_simulated else THINNED_REAL):
        density *= (sparsest / density) ** (rng.random() ** 1.5)  # mild thinning is the more common
    points = _crop(tile, anchor, density, recipe, rng)
    cell = recipe.preprocessing.block_size / CELLS_PER_BLOCK
    context = CropContext(points, tile.rasters(cell, density), tile.points.xyz[anchor], cell)

    if variety:
        if is_simulated or is_normalised:
            points = augmentation.vary_returns(points, rng)
        else:
            points = _vary_real(points, variety, density, rng)
        if rng.random() < variety.scrub:
            points = scan_faults.cover_with_scrub(points, rng)
        elif rng.random() < variety.thin_floors:
            points = scan_faults.thin_forest_floor(points, rng)
        if rng.random() < variety.faults:
            points = scan_faults.add_faults(points, rng)
        context.update(points, rng)
        is_level = is_normalised or CLASS_BIT["water"] in points.allowed
        if not (is_simulated or is_level) and rng.random() < variety.bent:
            hills = augmentation.random_hills(corpus.hills, rng)
            points.xyz[:, 2] += hills(points.xyz[:, :2])
            context.lift(hills)
        if rng.random() < NEAR_AN_EDGE:
            context.cut_off(rng)
    elif recipe.preprocessing.channels:
        points.channels = (points.channels * rng.uniform(*BRIGHTNESS)).clip(0, 255).astype(np.uint8)

    rotation = augmentation.random_rotation(rng)
    shift = rng.uniform(-LARGEST_SHIFT, LARGEST_SHIFT, 3)
    points.xyz = points.xyz @ rotation.T.astype(np.float32) + shift.astype(np.float32)
    wide_context = context.describe().rotated(rotation[:2, :2], shift[:2] * MM_PER_METRE)
    return points, wide_context.lifted(shift[2] * MM_PER_METRE, rotation[2, 2])


def _crop(tile: Tile, anchor: int, density: float, recipe: Recipe, rng: np.random.Generator) -> Points:
    """Sparser crops are wider, so that all cost about the same."""
    settings = recipe.preprocessing
    voxel = settings.voxel_width
    occupancy = -np.expm1(-density * voxel**2)  # the share of columns that hold a point
    if recipe.crop_columns:
        columns = recipe.crop_columns * 2 ** rng.uniform(-1, 1)
        reach = voxel * min(np.sqrt(columns / occupancy), WIDEST) / 2
        points = _cut(tile, anchor, density, reach, rng)
        if not recipe.crop_voxel_limit:
            return points
        voxels = len(voxelize(points.millimetres(), *settings.voxel_mm).centres)
        if voxels <= recipe.crop_voxel_limit:
            return points
        return _cut(tile, anchor, density, reach * np.sqrt(recipe.crop_voxel_limit / voxels), rng)
    radius = settings.crop_radius or voxel * min(np.sqrt(settings.crop_voxels / occupancy / np.pi), WIDEST)
    return _ball(tile, anchor, BALL_MARGIN * radius, settings, rng)


def _vary_real(points: Points, variety: Variety, density: float, rng: np.random.Generator) -> Points:
    """Give a real crop the plants and sensors that the corpus lacks."""
    if rng.random() < variety.hedges:
        augmentation.plant_hedges(points, rng)
    vary = augmentation.close_crowns if rng.random() < variety.closed_crowns else augmentation.vary_returns
    points = vary(points, rng)
    if rng.random() < IMPRECISE:
        largest_error = 0.12 if density < 2 else 0.05  # metres; sparse surveys are flown higher
        error = rng.uniform(0, largest_error) * np.array([2, 2, 1], np.float32)
        points.xyz += error * rng.standard_normal(points.xyz.shape, np.float32)
    return points


def _ball(tile: Tile, anchor: int, reach: float, settings: Preprocessing, rng: np.random.Generator) -> Points:
    """A ball of voxels as the papers cut it, with the anchor as its last point, at the origin."""
    x, y, _ = tile.points.xyz[anchor]
    points = tile.points[np.append(tile.around(x, y, reach), anchor)]
    points.xyz -= tile.points.xyz[anchor]
    grid = voxelize(points.millimetres(), *settings.voxel_mm)
    is_inside = np.zeros(len(grid.centres), bool)
    middle = rng.uniform(-0.2, 0.2, 3) * reach * MM_PER_METRE
    voxels, _ = crop_around(grid.centres, middle, settings)
    is_inside[voxels] = True
    is_inside[grid.voxel_of_point[-1]] = True
    return points[np.flatnonzero(is_inside[grid.voxel_of_point])]


def _cut(tile: Tile, anchor: int, density: float, reach: float, rng: np.random.Generator) -> Points:
    """A thinned square that holds the anchor as its last point, at the origin."""
    centre = tile.points.xyz[anchor, :2] + rng.uniform(-0.6, 0.6, 2) * reach
    margin = np.minimum(reach, tile.extent / 2)  # keeps the square inside the tile, if it fits
    centre = np.clip(centre, margin, tile.extent - margin)
    chosen = tile.around(centre[0], centre[1], reach)
    if density < tile.density:
        chosen = chosen[rng.random(len(chosen), np.float32) < density / tile.density]
    points = tile.points[np.append(chosen[chosen != anchor], anchor)]
    points.xyz -= tile.points.xyz[anchor]
    return points
