"""What pulses meet at the bottom of a scene: the ground, water, and the grass and crops on the ground."""

import numpy as np

from model_export.simulation.echoes import NO_ECHO, OPAQUE, Obstacles
from model_export.simulation.flight import Sensor
from model_export.simulation.rays import Pulses, meet_ground
from model_export.simulation.scene import Scene
from tilelabel import asprs

HERB_SLOT = 1  # of `Obstacles`
WATER_SLOT = 2  # where the pulse goes on to the bed
WATER_OPACITY = 0.35  # of the surface, to a green laser
ROUGH_SEA = 0.05  # metres of swell
CALM_WATER = 0.003  # metres: the standard deviation of its surface
LOWEST_HERB = 0.02  # metres


def surface_obstacles(scene: Scene, sensor: Sensor, pulses: Pulses) -> Obstacles:
    """The obstacles that the pulses would meet if the scene had no shapes."""
    ground = meet_ground(pulses, scene.ground, scene.cell)
    z = np.maximum(ground, scene.water_level)
    x, y = (pulses.xy + z[:, None] * pulses.lean).T
    obstacles = Obstacles.on_surface(z, asprs.GROUND)

    wet = np.flatnonzero(ground < scene.water_level)
    if len(wet):
        has_echo = _water_echoes(scene, pulses.lean[wet], x[wet], y[wet])
        obstacles.codes[wet, OPAQUE] = np.where(has_echo, asprs.WATER, NO_ECHO)
        obstacles.elevations[wet, OPAQUE] += _waves(scene, x[wet], y[wet])
        depths = scene.water_level - ground[wet]
        is_shallow = depths < sensor.water_depth * scene.rng.uniform(0.6, 1, len(wet))
        shallow = wet[is_shallow]
        _pass_through_water(obstacles, shallow, bed=ground[shallow])

    _add_herb_layer(scene, obstacles, x, y, z)
    return obstacles


def _water_echoes(scene: Scene, lean: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(N,) whether each pulse comes back. Water is a mirror, so those do mostly that fall straight or on ripples."""
    glint_angle = scene.log_uniform(0.03, 0.3)  # radians
    glint = np.exp(-np.square(lean).sum(axis=1) / glint_angle**2)
    ripple_contrast = scene.uniform(0.3, 2.5)
    ripple_patches = scene.noise(wavelength=scene.log_uniform(25, 150))
    ripples = np.exp(ripple_contrast * scene.sample(ripple_patches, x, y))
    draws = scene.rng.random(len(x))
    diffuse = scene.log_uniform(0.01, 1)
    share = (glint + diffuse) * ripples
    if scene.swell > ROUGH_SEA:  # the faces of waves that turn away never answer
        share = np.minimum(share, 1) * scene.uniform(0.25, 0.8)
    return draws < share


def _waves(scene: Scene, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(N,) heights of the water's surface above its mean level."""
    waves = scene.fine_noise(wavelength=scene.log_uniform(3, 15))
    if scene.swell:
        height = scene.swell
    elif scene.chance(0.2):
        height = scene.log_uniform(0.015, 0.1)
    else:
        height = CALM_WATER
    return scene.sample(waves, x, y) * height


def _pass_through_water(obstacles: Obstacles, pulses: np.ndarray, bed: np.ndarray) -> None:
    """Let the pulses with these indices pass the water's surface, and end at the elevations `bed`."""
    obstacles.elevations[pulses, WATER_SLOT] = obstacles.elevations[pulses, OPAQUE]
    obstacles.codes[pulses, WATER_SLOT] = obstacles.codes[pulses, OPAQUE]
    obstacles.opacities[pulses, WATER_SLOT] = WATER_OPACITY
    obstacles.elevations[pulses, OPAQUE] = bed
    obstacles.codes[pulses, OPAQUE] = asprs.GROUND


def _add_herb_layer(scene: Scene, obstacles: Obstacles, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> None:
    """Put an obstacle in the grass or crop above some of the (N,) points at which the pulses land."""
    heights = scene.sample(scene.herb_height, x, y)
    cover = scene.sample(scene.herb_cover, x, y)
    hit = np.flatnonzero((heights > LOWEST_HERB) & (scene.rng.random(len(z)) < cover))
    height_shares = scene.rng.random(len(hit)) ** scene.uniform(0.2, 1)  # a low exponent favours the top
    obstacles.elevations[hit, HERB_SLOT] = z[hit] + heights[hit] * height_shares
    obstacles.opacities[hit, HERB_SLOT] = scene.rng.uniform(0.4, 1, len(hit))
    obstacles.codes[hit, HERB_SLOT] = asprs.HIGH_VEGETATION
