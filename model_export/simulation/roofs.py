"""Roofs, and what stands on them. A pitch is a slope, as rise over run."""

from model_export.simulation.plot import RIGHT_ANGLE, Plot
from model_export.simulation.scene import Scene
from model_export.simulation.shapes import VERTICAL, Solid

# Kinds of roof to pick from. The common ones are repeated.
HOUSE_ROOFS = ("gable",) * 5 + ("hip",) * 3 + ("flat", "flat", "shed", "mansard")
TOWN_ROOFS = ("gable",) * 4 + ("flat",) * 3 + ("hip", "mansard", "mansard")
HALL_ROOFS = ("flat",) * 5 + ("shallow",) * 3 + ("sawtooth", "ridges", "barrel")

ROOF_THICKNESS = 0.3  # metres
HIGHEST_RIDGE = 8  # metres above the eaves; a wider roof is flat on top
BARREL_FACETS = 6  # on each side
SAWTOOTH_HALF_HEIGHT = 1.2  # metres
MANSARD_HEIGHT = 2.7  # metres, of the steep part
MANSARD_PITCH = 3
MOST_ROOF_UNITS = 50


def pick_roof(scene: Scene, kinds: tuple[str, ...]) -> str:
    return kinds[scene.rng.integers(len(kinds))]


def add_roof(scene: Scene, plot: Plot, eaves: float, kind: str, pitch: float) -> None:
    """A roof over the plot, with its eaves at this elevation. Some kinds choose their own pitch."""
    slab = Solid(*plot, bottom=eaves - ROOF_THICKNESS, eaves=eaves, roughness=scene.log_uniform(0.003, 0.03))
    if kind == "flat":
        _add_flat_roof(scene, plot, slab)
    elif kind == "shed":
        _add_shed_roof(scene, slab, pitch)
    elif kind == "barrel":
        _add_barrel_roof(scene, slab)
    elif kind == "sawtooth":
        _add_sawtooth_roof(scene, plot, slab)
    elif kind == "ridges":
        _add_parallel_ridges(scene, plot, slab, pitch)
    elif kind == "mansard":
        _add_mansard_roof(scene, plot, slab)
    elif kind == "shallow":
        scene.solids.append(slab._replace(side_pitch=scene.uniform(0.03, 0.25), rise=HIGHEST_RIDGE))
    else:
        end_pitch = pitch if kind == "hip" else VERTICAL
        scene.solids.append(slab._replace(side_pitch=pitch, end_pitch=end_pitch, rise=HIGHEST_RIDGE))
        _add_chimneys_and_dormers(scene, plot, eaves, pitch)


def _add_flat_roof(scene: Scene, plot: Plot, slab: Solid) -> None:
    drainage_slope = min(scene.uniform(0, 0.025), 0.25 / plot.half_width)
    scene.solids.append(slab._replace(side_pitch=drainage_slope + 1e-4, rise=1))
    if scene.chance(0.55):
        parapet_top = slab.eaves + scene.log_uniform(0.15, 1.2)
        for side in plot.sides(half_width=scene.uniform(0.12, 0.25)):
            scene.solids.append(Solid(*side, bottom=slab.bottom, eaves=parapet_top))
    if scene.chance(0.7):
        _add_roof_units(scene, plot, slab)
    if plot.area > 300 and scene.chance(0.3):
        _add_solar_panels(scene, plot, slab)


def _add_roof_units(scene: Scene, plot: Plot, slab: Solid) -> None:
    """Vents, machine rooms and the heads of lift shafts."""
    area_per_unit = scene.log_uniform(50, 900)  # m²
    count = min(scene.rng.poisson(plot.area / area_per_unit), MOST_ROOF_UNITS)
    for _ in range(count):
        along = plot.half_length * scene.uniform(-0.8, 0.8)
        across = plot.half_width * scene.uniform(-0.7, 0.7)
        half_width = min(scene.log_uniform(0.3, 3), plot.half_width / 3)
        half_length = half_width * scene.uniform(1, 2)
        height = min(half_width * scene.uniform(0.5, 2), 3.5)
        unit = plot.part(along=along, across=across, half_length=half_length, half_width=half_width)
        scene.solids.append(Solid(*unit, bottom=slab.bottom, eaves=slab.eaves + height))


def _add_solar_panels(scene: Scene, plot: Plot, slab: Solid) -> None:
    """Rows of solar panels or skylights."""
    tilt = scene.uniform(0, 0.4)
    top = slab.eaves + scene.uniform(0.3, 0.8)
    row_spacing = scene.log_uniform(2.5, 15)
    for row in plot.shrunk(3).divided(width=row_spacing):
        panels = row.part(half_width=0.7)
        scene.solids.append(Solid(*panels, bottom=top - 0.2, eaves=top, tilt_across=tilt))


def _add_shed_roof(scene: Scene, slab: Solid, pitch: float) -> None:
    """One sloping plane, whose lower edge is at the eaves."""
    tilt = min(pitch / 3, 1.5 / slab.half_width)
    half_rise = tilt * slab.half_width
    scene.solids.append(slab._replace(bottom=slab.eaves - half_rise, eaves=slab.eaves + half_rise, tilt_across=tilt))


def _add_barrel_roof(scene: Scene, slab: Solid) -> None:
    """A vault whose facets are chords of a parabola."""
    rise = slab.half_width * scene.uniform(0.15, 0.6)
    for facet in range(BARREL_FACETS):
        # The facet's edges, as shares of the distance from the ridge to the eaves.
        outer = 1 - facet / BARREL_FACETS
        inner = 1 - (facet + 1) / BARREL_FACETS
        layer = slab._replace(
            half_width=slab.half_width * outer,
            eaves=slab.eaves + rise * (1 - outer**2),
            side_pitch=rise * (outer + inner) / slab.half_width,
            rise=rise * (outer**2 - inner**2),
        )
        scene.solids.append(layer)


def _add_sawtooth_roof(scene: Scene, plot: Plot, slab: Solid) -> None:
    for bay in plot.divided(width=scene.log_uniform(4, 20)):
        tilt = SAWTOOTH_HALF_HEIGHT / bay.half_width
        tooth = Solid(*bay, bottom=slab.eaves - 3, eaves=slab.eaves + SAWTOOTH_HALF_HEIGHT, tilt_across=tilt)
        scene.solids.append(tooth)


def _add_parallel_ridges(scene: Scene, plot: Plot, slab: Solid, pitch: float) -> None:
    pitch = min(pitch, 0.5)
    for bay in plot.divided(width=scene.log_uniform(4, 20)):
        ridge = Solid(*bay, bottom=slab.eaves - 3, eaves=slab.eaves, side_pitch=pitch, rise=9, roughness=slab.roughness)
        scene.solids.append(ridge)


def _add_mansard_roof(scene: Scene, plot: Plot, slab: Solid) -> None:
    """A steep storey under a shallow roof, with hips or gables."""
    end_pitch = MANSARD_PITCH if scene.chance(0.5) else VERTICAL
    lower = slab._replace(side_pitch=MANSARD_PITCH, end_pitch=end_pitch, rise=MANSARD_HEIGHT)
    upper = Solid(
        *plot.shrunk(MANSARD_HEIGHT / MANSARD_PITCH),
        bottom=slab.eaves,
        eaves=slab.eaves + MANSARD_HEIGHT,
        side_pitch=MANSARD_PITCH / 10,
        end_pitch=end_pitch / 10,
        rise=3,
    )
    scene.solids += [lower, upper]


def _add_chimneys_and_dormers(scene: Scene, plot: Plot, eaves: float, pitch: float) -> None:
    ridge_height = min(pitch * plot.half_width, HIGHEST_RIDGE)
    for bay in plot.divided(length=7):
        if scene.chance(0.5):
            from_ridge = scene.uniform(-0.6, 0.6)  # as a share of the distance to the eaves
            chimney = bay.part(
                along=scene.uniform(-2, 2),
                across=from_ridge * plot.half_width,
                half_length=scene.uniform(0.25, 0.7),
                half_width=0.3,
            )
            foot = eaves + ridge_height * (1 - abs(from_ridge))
            scene.solids.append(Solid(*chimney, bottom=eaves, eaves=foot + scene.uniform(0.6, 1.8)))
        if ridge_height > 3 and scene.chance(0.4):
            dormer = bay.part(
                across=plot.half_width * 0.45 * scene.random_sign(),
                half_length=plot.half_width * 0.4,
                half_width=scene.uniform(0.7, 1.8),
                turn=RIGHT_ANGLE,
            )
            rise = scene.uniform(-0.6, 0.8)  # flat where this is negative
            scene.solids.append(Solid(*dormer, bottom=eaves, eaves=eaves + 2.2, side_pitch=pitch, rise=rise))
