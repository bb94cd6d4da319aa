"""Overhead lines: lattice towers, tubular masts or wooden poles, and the wires that sag between them."""

from itertools import pairwise

import numpy as np

from model_export.simulation.scene import BUILT, Plot, Scene
from model_export.simulation.shapes import Rods
from tilelabel import asprs

WIRE_PIECE = 3.0  # metres of straight wire

Strut = tuple[tuple[float, float, float], tuple[float, float, float]]  # along the line, across it, and up


def add_power_line(scene: Scene, is_high_voltage: bool, route: Plot | None = None) -> None:
    """Along the length of `route`, or else straight across the scene."""
    if is_high_voltage:
        height, span, arm = scene.scale(18, 55), scene.between(150, 380), scene.between(3.5, 13)
        levels = height * (0.88 - scene.between(0.12, 0.18) * np.arange(scene.rng.integers(1, 4)))
        arms = [(level, arm * scene.between(0.7, 1)) for level in levels]
        shares = (-1, 1) if len(arms) == 3 else (-1, -0.55, 0.55, 1)
        hooks = [(reach * share, level - 0.05 * height) for level, reach in arms for share in shares] + [(0, height)]
    else:
        height, span = scene.between(6.5, 13), scene.between(25, 80)
        arms = [(height - 0.3, scene.between(0.4, 1.3))]
        hooks = [(arms[0][1] * share, height - 0.2) for share in np.linspace(-1, 1, scene.rng.integers(1, 5))]
        for _ in range(scene.rng.integers(3)):  # a neutral wire and telephone cables, lower on the pole
            hooks.append((0.15, height * scene.between(0.62, 0.9)))
    if route is None:
        x, y = scene.rng.uniform(0.2, 0.8, 2) * scene.size
        route = Plot(x, y, scene.between(0, np.pi), scene.size, 0)
    is_lattice = is_high_voltage and scene.chance(0.85)
    reach = int(route.half_length / span) + 1
    sites = [route.part(index * span, 0, 0.1 * height, 0.1 * height) for index in range(-reach, reach + 1)]
    for site in sites:
        ground = scene.height(site.x, site.y)
        if is_lattice:
            _add_struts(scene, site, ground, _lattice(scene, height, arms), scene.between(0.03, 0.08), asprs.TOWER)
            scene.claim(site, BUILT)
        else:
            struts: list[Strut] = [((0, 0, 0), (0, 0, height)), *(((0, -out, z), (0, out, z)) for z, out in arms)]
            _add_struts(scene, site, ground, struts, 0.011 * height, asprs.TOWER if is_high_voltage else asprs.OTHER)
    sag = min(span * scene.between(0.012, 0.035), 0.3 * height)
    radius = scene.scale(0.012, 0.06) if is_high_voltage else scene.scale(0.005, 0.02)
    across, up = np.array(hooks).T[..., None]
    along = np.linspace(0, 1, int(span / WIRE_PIECE))
    for start, end in pairwise(sites):
        x, y = start.at(along * span, across)
        low, high = scene.height(start.x, start.y), scene.height(end.x, end.y)
        z = low + (high - low) * along + up - 4 * sag * along * (1 - along)
        scene.rods.append(Rods(x[:, :-1], y[:, :-1], z[:, :-1], x[:, 1:], y[:, 1:], z[:, 1:], radius, asprs.WIRE))


def _lattice(scene: Scene, height: float, arms: list[tuple[float, float]]) -> list[Strut]:
    base, waist = height * scene.between(0.07, 0.13), scene.between(0.6, 1.2)

    def ring(z: float) -> list[tuple[float, float, float]]:
        half = float(np.interp(z, [0, arms[-1][0], 0.9 * height, height], [base, waist, 0.8 * waist, 0.1]))
        return [(a * half, b * half, z) for a, b in ((1, 1), (1, -1), (-1, -1), (-1, 1))]

    struts: list[Strut] = []
    for lower, upper in pairwise(map(ring, height * np.linspace(0, 1, int(height / 3)) ** 0.8)):
        for leg in range(4):
            struts += [(lower[leg], upper[leg]), (lower[leg], upper[leg - 1]), (lower[leg - 1], upper[leg])]
            struts += [(lower[leg], upper[leg]), (upper[leg], upper[leg - 1])]
    for z, reach in arms:
        for side in (-1, 1):
            tip = (0.0, side * reach, z)
            struts += [(root, tip) for root in ring(z) + ring(z + 0.05 * height) if root[1] * side > 0]
            struts.append((tip, (0, side * reach, z - 0.05 * height)))
            zigzag = [
                (waist * (1 - share) * (-1) ** step, side * reach * share, z)
                for step, share in enumerate(np.linspace(0, 1, 8))
            ]
            struts += pairwise(zigzag)
    return struts


def _add_struts(scene: Scene, site: Plot, ground: float, struts: list[Strut], radius: float, code: int) -> None:
    (along, across, up), (to_along, to_across, to_up) = np.array(struts).transpose(1, 2, 0)
    start, end = site.at(along, across), site.at(to_along, to_across)
    scene.rods.append(Rods(*start, ground + up, *end, ground + to_up, radius, code))
