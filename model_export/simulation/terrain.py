"""Landforms and earthworks."""

import numpy as np

from model_export.simulation.plot import Plot
from model_export.simulation.scene import FREE, RETAINING_WALL, Scene

HILL_WAVELENGTHS = (300, 130, 55)  # metres
HUMMOCK_WAVELENGTHS = (24, 10)  # metres


def raise_hills(scene: Scene, slope: float, is_smooth: bool) -> None:
    """Relief with about this mean slope, from whole hillsides down to hummocks. Smooth land has only the hillsides."""
    tilt = slope * scene.uniform(0, 0.9)
    uphill = scene.uniform(0, 2 * np.pi)
    positions = np.arange(scene.cells, dtype=np.float32) * scene.cell
    ground = np.add.outer(positions * float(tilt * np.cos(uphill)), positions * float(tilt * np.sin(uphill)))

    falloff = scene.uniform(0.15, 0.6)  # an exponent: how much gentler the shorter waves are
    wavelengths = HILL_WAVELENGTHS if is_smooth else HILL_WAVELENGTHS + HUMMOCK_WAVELENGTHS
    for wavelength in wavelengths:
        octave = scene.noise(wavelength)
        if not is_smooth and scene.chance(0.3):  # gullies, or sharp ridges
            octave = np.abs(octave) * (1.2 * scene.random_sign())
        amplitude = 0.17 * slope * wavelength * (wavelength / wavelengths[0]) ** falloff
        ground += octave * amplitude

    if is_smooth:
        bump_height = scene.log_uniform(0.001, 0.015)
        # Gentle rolls, as of a beach. They look like swell, but return every pulse.
        ground += scene.log_uniform(0.02, 0.4) * scene.noise(scene.log_uniform(7, 70))
    else:
        bump_height = scene.log_uniform(0.01, 0.05) + slope * scene.log_uniform(0.04, 0.6)
    rough_patches = np.clip(0.8 + 0.5 * scene.noise(60), 0.1, 2)
    bumps = scene.noise(5) + 0.5 * scene.fine_noise(1.6)
    ground += bump_height * rough_patches * bumps
    scene.ground = ground - ground.mean()


def cut_cliffs(scene: Scene) -> None:
    """One to three scarps that wind along the contours, and fade out along their length."""
    for _ in range(scene.rng.integers(1, 4)):
        # The scarp follows a contour of this distorted copy of the land.
        relief = scene.ground / (scene.ground.std() + 0.1) + 0.4 * scene.noise(90) + 0.03 * scene.noise(12)
        mean_gradient = np.hypot(*np.gradient(relief, scene.cell)).mean()
        contour = np.quantile(relief[::8, ::8], scene.uniform(0.2, 0.8))
        distance_uphill = (relief - contour) / mean_gradient
        height = scene.log_uniform(2, 25)
        face_slope = scene.log_uniform(1.2, 8)
        profile = np.clip(distance_uphill * face_slope / height, -0.5, 0.5)
        fading = np.clip(0.8 + 0.5 * scene.noise(140), 0, 1.3)
        scene.ground += profile * height * fading


def cut_terraces(scene: Scene, plot: Plot) -> None:
    """Steps along the contours."""
    cells = scene.cells_of(plot)
    cells = cells[scene.use.take(cells) == FREE]
    step_height = scene.log_uniform(0.8, 4)
    riser_share = scene.uniform(0.05, 0.4)  # of each step's width
    kept_slope = scene.uniform(0, 0.3)  # the share of the hillside's slope that the treads keep
    natural = scene.ground.take(cells)
    step, fraction = np.divmod(natural / step_height, 1)
    up_riser = np.clip((fraction - 1) / riser_share + 1, 0, 1)
    stepped = step_height * (step + 0.5 + up_riser)
    scene.ground.put(cells, stepped + kept_slope * (natural - stepped))


def dig_quarry(scene: Scene, plot: Plot) -> None:
    """A pit that narrows in steps."""
    floor = min(scene.corner_elevations(plot))
    step_height = scene.uniform(3, 12)
    step_width = scene.uniform(5, 14)
    while min(plot.half_length, plot.half_width) > step_width:
        plot = plot.part(
            half_length=plot.half_length - step_width,
            half_width=plot.half_width - step_width,
            turn=scene.uniform(-0.2, 0.2),
        )
        floor -= step_height
        scene.grade(plot, elevation=floor + step_height / 2, side_slope=scene.log_uniform(1.2, 5))


def heap_earth(scene: Scene, plot: Plot) -> None:
    """Spoil heaps, berms and flat-topped mounds: raised like roofs, but with sloping sides."""
    area_per_heap = 1500  # m²
    for x, y in scene.open_spots(plot, count=plot.area / area_per_heap, up_to=FREE):
        heading = scene.uniform(0, np.pi)
        top = Plot(x, y, heading, half_length=scene.log_uniform(0.5, 20), half_width=scene.log_uniform(0.3, 8))
        height = scene.log_uniform(0.8, 6)
        scene.grade(top, elevation=scene.elevation(x, y) + height, side_slope=scene.uniform(0.4, 0.9))


def level_patios(scene: Scene, garden: Plot) -> None:
    """Patios, beds, steps and drives. On a hillside they make bare ground as uneven as shrubs."""
    area_per_patio = scene.log_uniform(40, 200)  # m²
    for x, y in scene.open_spots(garden, count=garden.area / area_per_patio, up_to=FREE):
        patio = Plot(x, y, garden.heading, half_length=scene.log_uniform(1, 7), half_width=scene.log_uniform(0.8, 4))
        elevation = scene.elevation(x, y) + scene.uniform(-0.3, 0.3)
        scene.grade(patio, elevation, side_slope=scene.log_uniform(1, RETAINING_WALL))


def dig_ditch(scene: Scene, line: Plot, depth: float) -> None:
    """A ditch whose bed follows the land to its left, which the digging leaves as it is."""
    for segment in line.divided(length=12):
        bank = segment.part(across=4, half_length=6, half_width=1)
        bed = scene.centre_elevation(bank) - depth
        scene.grade(segment, elevation=bed, side_slope=0.8, gradient=scene.slope_along(bank))
