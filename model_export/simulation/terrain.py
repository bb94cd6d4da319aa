"""Landforms and water."""

from itertools import pairwise

import numpy as np

from model_export.simulation.scene import FREE, PAVED, WALL, YARD, Plot, Scene, plot_between


def raise_hills(scene: Scene, slope: float, is_smooth: bool) -> None:
    """Relief with about this mean slope, from whole hillsides down to hummocks. Smooth land has none of those."""
    metres = np.arange(scene.cells, dtype=np.float32) * scene.cell
    tilt, heading = slope * scene.between(0, 0.9), scene.between(0, 2 * np.pi)
    ground = np.add.outer(metres * float(tilt * np.cos(heading)), metres * float(tilt * np.sin(heading)))
    smoothness = scene.between(0.15, 0.6)
    for wavelength in (300, 130, 55) if is_smooth else (300, 130, 55, 24, 10):
        octave = scene.noise(wavelength)
        if not is_smooth and scene.chance(0.3):  # sharp ridges, or gullies
            octave = np.abs(octave) * (1.2 if scene.chance(0.5) else -1.2)
        ground += octave * (0.17 * slope * wavelength * (wavelength / 300) ** smoothness)
    ruggedness = scene.scale(0.001, 0.015) if is_smooth else scene.scale(0.01, 0.05) + slope * scene.scale(0.04, 0.6)
    patches = np.clip(0.8 + 0.5 * scene.noise(60), 0.1, 2)
    ground += ruggedness * patches * (scene.noise(5) + 0.5 * scene.noise(max(1.6, 3 * scene.cell)))
    scene.ground = ground - ground.mean()


def cut_cliffs(scene: Scene) -> None:
    """Scarps that wind along the contours, and fade out along their length."""
    for _ in range(scene.rng.integers(1, 4)):
        line = scene.ground / (scene.ground.std() + 0.1) + 0.4 * scene.noise(90) + 0.03 * scene.noise(12)
        steepness = np.hypot(*np.gradient(line, scene.cell)).mean()
        metres = (line - np.quantile(line[::8, ::8], scene.between(0.2, 0.8))) / steepness
        drop = scene.scale(2, 25)
        face = np.clip(metres * scene.scale(1.2, 8) / drop, -0.5, 0.5)
        scene.ground += face * drop * np.clip(0.8 + 0.5 * scene.noise(140), 0, 1.3)


def terrace(scene: Scene, plot: Plot) -> None:
    """Steps along the contours."""
    cells = scene.cells_of(plot)
    cells = cells[scene.use.take(cells) == FREE]
    step, riser, kept_slope = scene.scale(0.8, 4), scene.between(0.05, 0.4), scene.between(0, 0.3)
    heights = scene.ground.take(cells)
    level, rest = np.divmod(heights / step, 1)
    stepped = step * (level + 0.5 + np.clip((rest - 1) / riser + 1, 0, 1))
    scene.ground.put(cells, stepped + kept_slope * (heights - stepped))


def dig_quarry(scene: Scene, plot: Plot) -> None:
    floor, bench, width = min(scene.corner_heights(plot)), scene.between(3, 12), scene.between(5, 14)
    while min(plot.half_length, plot.half_width) > width:
        plot = plot.grown(-width).part(
            0, 0, plot.half_length - width, plot.half_width - width, scene.between(-0.2, 0.2)
        )
        floor -= bench
        scene.grade(plot, floor + bench / 2, scene.scale(1.2, 5))


def heap_earth(scene: Scene, plot: Plot) -> None:
    """Spoil heaps, berms and flat-topped mounds: raised like roofs, but with sloping sides."""
    for x, y in zip(*scene.open_spots(plot, plot.area / 1500, FREE), strict=True):
        top = Plot(x, y, scene.between(0, np.pi), scene.scale(0.5, 20), scene.scale(0.3, 8))
        scene.grade(top, scene.height(x, y) + scene.scale(0.8, 6), scene.between(0.4, 0.9))


def landscape_garden(scene: Scene, plot: Plot) -> None:
    """Patios, beds, steps and drives: on a hillside, bare ground as broken as a shrubbery."""
    for x, y in zip(*scene.open_spots(plot, plot.area / scene.scale(40, 200), FREE), strict=True):
        patio = Plot(x, y, plot.heading, scene.scale(1, 7), scene.scale(0.8, 4))
        scene.grade(patio, scene.height(x, y) + scene.between(-0.3, 0.3), scene.scale(1, WALL))


def flood(scene: Scene) -> None:
    """A lake or a shore in the lowest part of the land."""
    basin = np.clip(scene.noise(scene.scale(90, 400)) + 0.12 * scene.noise(25) - scene.between(-0.2, 0.8), 0, None)
    scene.ground -= np.minimum(basin * scene.scale(3, 30), scene.between(2, 6))
    scene.water_level = float(np.quantile(scene.ground[::4, ::4], scene.between(0.08, 0.5)))
    scene.use[scene.ground < scene.water_level] = YARD


def cut_coast(scene: Scene) -> None:
    """Sea on one side of the scene, then perhaps a beach, and a shore that may be a cliff."""
    heading = scene.between(0, 2 * np.pi)
    metres = np.arange(scene.cells, dtype=np.float32) * scene.cell - scene.size / 2
    inland = np.add.outer(metres * float(np.cos(heading)), metres * float(np.sin(heading)))
    inland += scene.size * scene.between(-0.1, 0.3) + scene.scale(0.5, 15) * scene.noise(scene.scale(30, 200))
    beach = (inland + scene.scale(1, 80)) * scene.scale(0.015, 0.12)
    land = scene.ground - scene.ground.min() + scene.scale(1, 70)
    shore = np.minimum(np.maximum(inland, 0) * scene.scale(0.3, 12), land)
    scene.ground = np.maximum(np.minimum(beach, beach[inland < 0].max(initial=0)), -6) + shore
    if scene.chance(0.8):  # or else the tide is out
        scene.water_level = 0.0
        scene.swell = scene.scale(0.01, 0.45)
    scene.use[inland < 0] = PAVED


def winding_path(scene: Scene, bend: float, step: float = 6) -> np.ndarray:
    """(N, 2) positions that cross the whole scene. `bend` is the usual turn from straight, in radians."""
    along = np.arange(-scene.size, scene.size + step, step)
    waves = sum(np.sin(along / scene.scale(20, 120) + scene.between(0, 7)) for _ in range(2))
    heading = scene.between(0, 2 * np.pi) + bend * np.asarray(waves)
    path = np.column_stack([np.cos(heading), np.sin(heading)]).cumsum(0) * step
    path += scene.rng.uniform(0.2, 0.8, 2) * scene.size - path[len(path) // 2]
    return np.asarray(path[(np.abs(path - scene.size / 2) < scene.size / 2 + 3 * step).all(1)])


def stretches(path: np.ndarray, half_width: float) -> list[Plot]:
    return [plot_between(start, end, half_width) for start, end in pairwise(path) if np.abs(end - start).max() < 20]


def dig_river(scene: Scene) -> None:
    """A river between banks or dikes, or a canal between quays."""
    is_canal, half_width = scene.chance(0.35), scene.scale(2.5, 30)
    bed = stretches(winding_path(scene, 0.03 if is_canal else 0.4), half_width)
    if scene.water_level < scene.ground.min():
        lowest = min(scene.height(plot.x, plot.y) for plot in bed)
        scene.water_level = min(lowest - scene.scale(0.4, 3), float(np.quantile(scene.ground[::4, ::4], 0.1)))
    if scene.chance(0.3):
        crest, setback = scene.between(1.5, 5), scene.between(8, 20)
        for plot in bed:
            for side in (-1, 1):
                dike = plot.part(0, side * (half_width + setback), plot.half_length + 1, 1.5)
                scene.grade(dike, scene.height(plot.x, plot.y) + crest, 0.4)
    batter = WALL if is_canal else scene.scale(0.25, 1.2)
    for plot in bed:
        scene.grade(plot.grown(1), scene.water_level - 0.6, batter)
    for plot in bed:
        scene.claim(plot.grown(1.5), PAVED)


def dig_ditch(scene: Scene, line: Plot, depth: float) -> None:
    for plot in line.divided(12):
        scene.grade(plot, scene.height(*plot.at(0, 4)) - depth, 0.8, scene.slope_along(plot.part(0, 4, 6, 1)))
