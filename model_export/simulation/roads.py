"""Roads, with their cuttings, embankments and bridges."""

import numpy as np

from model_export.simulation.furniture import BAY_HALF_WIDTH, parking_bay
from model_export.simulation.plot import RIGHT_ANGLE, Plot
from model_export.simulation.routes import SEGMENT_LENGTH, segments_of, winding_route
from model_export.simulation.scene import PAVED, RETAINING_WALL, Scene
from model_export.simulation.shapes import Solid
from tilelabel import asprs

LONGEST_BRIDGE = 24  # segments; a road that crosses more water is left out
LEAST_FREEBOARD = 0.7  # metres from the water up to a road
LEAST_CLEARANCE = 1.5  # metres from the ground up to a road that is a bridge
DECK_DEPTH = 1.2  # metres
LEAST_LIFT_FOR_UNDERPASS = 4  # metres
UNDERPASS_SPACING = 250  # metres


def lay_street(scene: Scene, street: Plot, parking_chance: float) -> None:
    """A straight street. `parking_chance` is the probability that cars line each of its kerbs."""
    road = street.divided(length=SEGMENT_LENGTH)
    _lay_road(scene, road)
    for side in (-1, 1):
        if not scene.chance(parking_chance):
            continue
        for segment in road:
            if scene.chance(0.6):
                scene.parking.append(parking_bay(segment, across=side * (segment.half_width - BAY_HALF_WIDTH)))


def lay_highway(scene: Scene) -> None:
    """A road or railway on an embankment with underpasses, or in a cutting, or winding along the land."""
    low_embankment = scene.uniform(1, 3)
    high_embankment = scene.uniform(4.5, 8)
    cutting = -scene.uniform(2, 7)
    lift = float(scene.rng.choice([0, low_embankment, high_embankment, cutting]))
    route = winding_route(scene, bend=0.1 if lift else 0.5)
    road = segments_of(route, half_width=scene.log_uniform(2.5, 13))
    if len(road) < 3:
        return
    if lift > LEAST_LIFT_FOR_UNDERPASS:
        for _ in range(1 + int(scene.size / UNDERPASS_SPACING)):
            _reserve_underpass(scene, road)
    _lay_road(scene, road, lift)
    for segment in road[::5]:  # traffic
        scene.parking.append(parking_bay(segment, across=segment.half_width * scene.uniform(-0.7, 0.7)))


def _reserve_underpass(scene: Scene, road: list[Plot]) -> None:
    """Pave a strip across the road. The embankment cannot fill it, so the road gets a bridge there."""
    crossing = road[scene.rng.integers(len(road))]
    underpass = crossing.part(
        half_length=crossing.half_width + 25,
        half_width=scene.log_uniform(3, 25),
        turn=RIGHT_ANGLE + scene.uniform(-0.5, 0.5),
    )
    scene.claim(underpass, PAVED)


def _lay_road(scene: Scene, road: list[Plot], lift: float = 0) -> None:
    """Grade consecutive segments to an even profile, `lift` above the land, and bridge what cannot be filled."""
    land = np.array([scene.centre_elevation(segment) for segment in road])
    is_wet = land < scene.water_level
    if is_wet.sum() > LONGEST_BRIDGE or is_wet.all():
        return
    joints = _joint_elevations(scene, land, is_wet, lift)
    elevations = _midpoints(joints)
    gradients = np.diff(joints) / [2 * segment.half_length for segment in road]
    side_slope = RETAINING_WALL if scene.chance(0.25) else scene.uniform(0.5, 1.3)
    for segment, elevation, gradient in zip(road, elevations, gradients, strict=True):
        scene.grade(segment, elevation, side_slope, gradient)

    graded = np.array([scene.centre_elevation(segment) for segment in road])
    is_bridge = elevations - graded > LEAST_CLEARANCE
    has_deck = np.convolve(is_bridge, [1, 1, 1])[1:-1]  # a deck goes on for one segment at each end
    parapet_height = scene.uniform(0.5, 1.2)
    for index in np.flatnonzero(has_deck):
        _add_deck(scene, road[index], elevations[index], gradients[index])
        if is_bridge[index]:
            _add_parapets(scene, road[index], elevations[index], gradients[index], parapet_height)
    for segment in road:
        scene.claim(segment, PAVED)


def _joint_elevations(scene: Scene, land: np.ndarray, is_wet: np.ndarray, lift: float) -> np.ndarray:
    """(N + 1,) smoothed elevations of the ends of N segments, from the (N,) elevations of the land under them."""
    indices = np.arange(len(land))
    bank_to_bank = np.interp(indices, indices[~is_wet], land[~is_wet])
    hump_height = scene.uniform(0.5, 3)
    profile = bank_to_bank + is_wet * hump_height
    window = np.hanning(15 if lift else 7)
    padded = np.pad(profile, len(window) // 2 + 1, "edge")
    smoothed = np.convolve(padded, window / window.sum(), "valid") + lift  # (N + 2,)
    return np.maximum(_midpoints(smoothed), scene.water_level + LEAST_FREEBOARD)


def _midpoints(values: np.ndarray) -> np.ndarray:
    return (values[1:] + values[:-1]) / 2


def _add_deck(scene: Scene, segment: Plot, elevation: float, gradient: float) -> None:
    deck = segment.part(half_length=segment.half_length + 0.4)  # overlaps the next, to close the gaps in bends
    top = elevation - 0.03  # so that the ground hides it where the road is on land
    scene.solids.append(Solid(*deck, bottom=elevation - DECK_DEPTH, eaves=top, code=asprs.BRIDGE, tilt_along=gradient))


def _add_parapets(scene: Scene, segment: Plot, elevation: float, gradient: float, height: float) -> None:
    top = elevation + height
    for side in (-1, 1):
        edge = segment.part(across=side * segment.half_width, half_width=0.08)
        scene.solids.append(
            Solid(*edge, bottom=elevation, eaves=top, code=asprs.BRIDGE, tilt_along=gradient, opacity=0.5)
        )
