"""Buildings, from sheds to halls and high-rises."""

from math import pi

from model_export.simulation.scene import BUILT, Plot, Scene
from model_export.simulation.shapes import UPRIGHT, Solid
from tilelabel import asprs

FOUNDATION = 20.0  # metres below the eaves' datum, so that walls reach any hillside
HOUSE_ROOFS = ("gable",) * 5 + ("hip",) * 3 + ("flat", "flat", "shed", "mansard")
TOWN_ROOFS = ("gable",) * 4 + ("flat",) * 3 + ("hip", "mansard", "mansard")
HALL_ROOFS = ("flat",) * 5 + ("shallow",) * 3 + ("sawtooth", "ridges", "barrel")


def pick_roof(scene: Scene, roofs: tuple[str, ...]) -> str:
    return roofs[scene.rng.integers(len(roofs))]


def ground_floor(scene: Scene, plot: Plot) -> float:
    """The level of the ground floor. On a hillside the back of a building may be dug in."""
    corners = scene.corner_heights(plot)
    return max(corners) - scene.between(0, 1) * min(max(corners) - min(corners), 2.2)


def add_wing(scene: Scene, plot: Plot, eaves: float, roof: str, pitch: float) -> None:
    """Walls and a roof, with what stands on it."""
    overhang = 0 if roof == "flat" else scene.between(0, 0.6)
    scene.solids.append(Solid(*plot.grown(-overhang), eaves - FOUNDATION - 100, eaves - 0.1))
    scene.claim(plot, BUILT)
    cover = Solid(*plot, eaves - 0.3, eaves, roughness=scene.scale(0.003, 0.03))
    if roof == "flat":
        _flat_roof(scene, plot, cover)
    elif roof == "shed":
        tilt = min(pitch / 3, 1.5 / plot.half_width)
        lift = tilt * plot.half_width
        scene.solids.append(cover._replace(eaves=eaves + lift, bottom=eaves - lift, tilt_across=tilt))
    elif roof == "barrel":
        rise = plot.half_width * scene.between(0.15, 0.6)
        for step in range(6):  # chords of a parabola
            outer, inner = 1 - step / 6, 1 - (step + 1) / 6
            slope, gain = rise * (outer + inner) / plot.half_width, rise * (outer**2 - inner**2)
            level = eaves + rise * (1 - outer**2)
            scene.solids.append(
                cover._replace(half_width=plot.half_width * outer, eaves=level, side_pitch=slope, rise=gain)
            )
    elif roof in ("sawtooth", "ridges"):
        for bay in plot.divided(1e3, scene.scale(4, 20)):
            ridge = Solid(*bay, eaves - 3, eaves, side_pitch=min(pitch, 0.5), rise=9, roughness=cover.roughness)
            tooth = Solid(*bay, eaves - 3, eaves + 1.2, tilt_across=1.2 / bay.half_width)
            scene.solids.append(ridge if roof == "ridges" else tooth)
    elif roof == "mansard":
        end = 3 if scene.chance(0.5) else UPRIGHT
        scene.solids.append(cover._replace(side_pitch=3, end_pitch=end, rise=2.7))
        scene.solids.append(Solid(*plot.grown(-0.9), eaves, eaves + 2.7, side_pitch=0.3, end_pitch=end / 10, rise=3))
    else:
        pitch = scene.between(0.03, 0.25) if roof == "shallow" else pitch
        scene.solids.append(cover._replace(side_pitch=pitch, end_pitch=pitch if roof == "hip" else UPRIGHT, rise=8))
        if roof != "shallow":
            _dormers_and_chimneys(scene, plot, eaves, pitch)


def _flat_roof(scene: Scene, plot: Plot, cover: Solid) -> None:
    fall = min(scene.between(0, 0.025), 0.25 / plot.half_width)
    scene.solids.append(cover._replace(side_pitch=fall + 1e-4, rise=1))
    if scene.chance(0.55):
        top = cover.eaves + scene.scale(0.15, 1.2)
        scene.solids += [Solid(*side, cover.bottom, top) for side in plot.sides(scene.between(0.12, 0.25))]
    if scene.chance(0.7):  # vents, plant rooms and lift heads
        for _ in range(min(scene.rng.poisson(plot.area / scene.scale(50, 900)), 50)):
            along, across = plot.half_length * scene.between(-0.8, 0.8), plot.half_width * scene.between(-0.7, 0.7)
            size = min(scene.scale(0.3, 3), plot.half_width / 3)
            unit = plot.part(along, across, size * scene.between(1, 2), size)
            scene.solids.append(Solid(*unit, cover.bottom, cover.eaves + min(size * scene.between(0.5, 2), 3.5)))
    if plot.area > 300 and scene.chance(0.3):  # rows of skylights or solar panels
        tilt, top = scene.between(0, 0.4), cover.eaves + scene.between(0.3, 0.8)
        for row in plot.grown(-3).divided(1e3, scene.scale(2.5, 15)):
            scene.solids.append(Solid(*row.part(0, 0, row.half_length, 0.7), top - 0.2, top, tilt_across=tilt))


def _dormers_and_chimneys(scene: Scene, plot: Plot, eaves: float, pitch: float) -> None:
    ridge = min(pitch * plot.half_width, 8)
    for bay in plot.divided(7):
        if scene.chance(0.5):
            across = scene.between(-0.6, 0.6)
            stack = bay.part(scene.between(-2, 2), across * plot.half_width, scene.between(0.25, 0.7), 0.3)
            scene.solids.append(Solid(*stack, eaves, eaves + ridge * (1 - abs(across)) + scene.between(0.6, 1.8)))
        if ridge > 3 and scene.chance(0.4):
            side = plot.half_width * (0.45 if scene.chance(0.5) else -0.45)
            dormer = bay.part(0, side, plot.half_width * 0.4, scene.between(0.7, 1.8), pi / 2)
            scene.solids.append(Solid(*dormer, eaves, eaves + 2.2, side_pitch=pitch, rise=scene.between(-0.6, 0.8)))


def add_house(scene: Scene, plot: Plot, height: float, roof: str, pitch: float) -> None:
    """A main wing, and perhaps cross wings, a garage or a porch."""
    if not scene.is_open(plot):
        return
    datum = ground_floor(scene, plot)
    add_wing(scene, plot, datum + height, roof, pitch)
    for _ in range(scene.rng.integers(0, 4)):
        along = plot.half_length * scene.between(-1, 1)
        across = plot.half_width * scene.between(0.6, 1.3) * (1 if scene.chance(0.5) else -1)
        wing = plot.part(
            along, across, plot.half_width * scene.between(0.6, 1.2), plot.half_width * scene.between(0.45, 0.9), pi / 2
        )
        if scene.chance(0.5):
            add_wing(scene, wing, datum + height, roof, pitch)
        else:
            add_wing(
                scene, wing, datum + scene.between(2.3, max(3, height - 1)), pick_roof(scene, ("flat", "shed")), pitch
            )


def add_shed(scene: Scene, plot: Plot) -> None:
    if scene.is_open(plot):
        roof = pick_roof(scene, ("flat", "shed", "gable"))
        add_wing(scene, plot, ground_floor(scene, plot) + scene.between(2, 3.2), roof, scene.between(0.2, 0.6))


def add_row(scene: Scene, strip: Plot, height: float, unevenness: float) -> None:
    """Attached houses along a street, with back wings on their left."""
    roof, pitch = pick_roof(scene, TOWN_ROOFS), scene.between(0.3, 1.2)
    houses = [plot for plot in strip.divided(scene.scale(5.5, 25)) if scene.is_open(plot.grown(-1.5))]
    for plot in houses:
        if scene.chance(unevenness):
            roof, pitch = pick_roof(scene, TOWN_ROOFS), scene.between(0.3, 1.2)
        datum, own = ground_floor(scene, plot), max(height * (1 + unevenness * scene.between(-0.4, 0.4)), 3)
        add_wing(scene, plot.grown(0.1).lengthwise() if unevenness > 0.7 else plot.grown(0.1), datum + own, roof, pitch)
        if scene.chance(0.5):
            depth = scene.between(1.5, 6)
            back = plot.part(0, plot.half_width + depth, depth + 0.5, plot.half_length * scene.between(0.4, 1), pi / 2)
            add_wing(
                scene, back, datum + scene.between(2.5, own), pick_roof(scene, ("flat", "flat", "shed", "gable")), pitch
            )


def add_hall(scene: Scene, plot: Plot) -> None:
    """One roof or several side by side, with lower annexes and canopies."""
    plot = plot.lengthwise()
    if not scene.is_open(plot):
        return
    datum, height, roof = ground_floor(scene, plot), scene.scale(3.5, 18), pick_roof(scene, HALL_ROOFS)
    for part in plot.divided(scene.scale(40, 600), scene.scale(40, 600)):
        eaves = datum + height * (1 if scene.chance(0.4) else scene.between(0.8, 1.5))
        add_wing(scene, part.grown(0.3), eaves, roof, scene.between(0.15, 0.5))
    for side in plot.grown(scene.between(4, 9)).sides(5):
        annex = side.part(side.half_length * scene.between(-0.5, 0.5), 0, side.half_length * scene.between(0.1, 0.5), 5)
        top = datum + scene.between(3, max(height, 3.5))
        if scene.chance(0.25):
            add_wing(scene, annex, top, "flat", 0)
        elif scene.chance(0.15):  # open below, and sometimes glazed
            scene.solids.append(Solid(*annex, top - 0.3, top, opacity=0.5 if scene.chance(0.3) else 1))


def add_high_rise(scene: Scene, plot: Plot) -> None:
    """A slab or a stepped tower, perhaps on a podium, with balconies."""
    if not scene.is_open(plot):
        return
    datum, height = ground_floor(scene, plot), scene.scale(10, 120)
    if scene.chance(0.3):
        add_wing(scene, plot.grown(scene.between(3, 12)), datum + scene.between(4, 10), "flat", 0)
    add_wing(scene, plot, datum + height, "flat" if height > 25 else pick_roof(scene, TOWN_ROOFS), 0.5)
    if scene.chance(0.4):
        add_wing(scene, plot.grown(-plot.half_width / 3), datum + height * scene.between(1.05, 1.3), "flat", 0)
    if scene.chance(0.5):
        balconies = plot.part(0, 0, plot.half_length * 0.8, plot.half_width + 1.4)
        scene.solids += [Solid(*balconies, datum + z - 0.2, datum + z) for z in range(3, int(height) - 1, 3)]


def add_round(scene: Scene, x: float, y: float) -> None:
    """A tank, a silo, or a tower under a spire."""
    radius = scene.scale(2.5, 18)
    plot = Plot(x, y, 0, radius, radius)
    if scene.is_open(plot):
        datum, pitch = (
            ground_floor(scene, plot),
            scene.between(1, 4) if radius < 5 and scene.chance(0.4) else scene.between(0.01, 0.4),
        )
        top = datum + scene.between(5, 28)
        scene.solids.append(Solid(*plot, datum - FOUNDATION, top, asprs.BUILDING, pitch, pitch, rise=20, sides=16))
        scene.claim(plot, BUILT)
