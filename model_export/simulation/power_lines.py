"""Overhead lines: lattice towers, tubular masts or wooden poles, and the wires that sag between them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from model_export.simulation.plot import Plot
from model_export.simulation.scene import BUILT, Scene
from model_export.simulation.shapes import Rods
from tilelabel import asprs

WIRE_PIECE = 3.0  # metres of straight wire
BRACING_HEIGHT = 3  # metres, on average, between the rings of a lattice tower
INSULATOR_LENGTH = 0.05  # as a share of the tower's height
ARM_DEPTH = 0.05  # likewise, where the arm meets the tower

Point = tuple[float, float, float]  # metres from a support's foot: along the line, across it, and up
Strut = tuple[Point, Point]


class Crossarm(NamedTuple):
    height: float
    reach: float  # to each side


class LineDesign(NamedTuple):
    """What all the supports of one line have in common."""

    height: float
    span: float  # from one support to the next
    arms: list[Crossarm]  # from the top down
    attachments: list[tuple[float, float]]  # where each wire hangs: across the line, and up


def add_power_line(scene: Scene, is_high_voltage: bool, route: Plot | None = None) -> None:
    """A line along the length of `route`, or else straight across the scene."""
    design = _transmission_design(scene) if is_high_voltage else _distribution_design(scene)
    if route is None:
        x, y = scene.rng.uniform(0.2, 0.8, 2) * scene.size
        route = Plot(x, y, heading=scene.uniform(0, np.pi), half_length=scene.size, half_width=0)
    sites = _support_sites(route, design)
    is_lattice = is_high_voltage and scene.chance(0.85)
    for site in sites:
        if is_lattice:
            struts = _lattice_struts(scene, design)
            _add_struts(scene, site, struts, radius=scene.uniform(0.03, 0.08), code=asprs.TOWER)
            scene.claim(site, BUILT)
        else:
            code = asprs.TOWER if is_high_voltage else asprs.OTHER
            _add_struts(scene, site, _pole_struts(design), radius=0.011 * design.height, code=code)
    sag = min(design.span * scene.uniform(0.012, 0.035), 0.3 * design.height)
    wire_radius = scene.log_uniform(0.012, 0.06) if is_high_voltage else scene.log_uniform(0.005, 0.02)
    _add_wires(scene, sites, design, sag, wire_radius)


def _transmission_design(scene: Scene) -> LineDesign:
    """Towers with one to three crossarms, and an earth wire at the top."""
    height = scene.log_uniform(18, 55)
    span = scene.uniform(150, 380)
    longest_reach = scene.uniform(3.5, 13)
    arm_spacing = scene.uniform(0.12, 0.18)  # as a share of the height
    arm_count = scene.rng.integers(1, 4)
    arms = []
    for index in range(arm_count):
        arm_height = height * (0.88 - arm_spacing * index)
        arms.append(Crossarm(arm_height, reach=longest_reach * scene.uniform(0.7, 1)))
    positions = (-1, 1) if arm_count == 3 else (-1, -0.55, 0.55, 1)  # as shares of an arm's reach
    attachments = []
    for arm in arms:
        for position in positions:
            attachments.append((arm.reach * position, arm.height - INSULATOR_LENGTH * height))
    attachments.append((0, height))
    return LineDesign(height, span, arms, attachments)


def _distribution_design(scene: Scene) -> LineDesign:
    """Poles with one to four wires on a short crossarm."""
    height = scene.uniform(6.5, 13)
    span = scene.uniform(25, 80)
    arm = Crossarm(height - 0.3, reach=scene.uniform(0.4, 1.3))
    positions = np.linspace(-1, 1, scene.rng.integers(1, 5))
    attachments = [(arm.reach * position, height - 0.2) for position in positions]
    for _ in range(scene.rng.integers(3)):  # a neutral wire and telephone cables, lower on the pole
        attachments.append((0.15, height * scene.uniform(0.62, 0.9)))
    return LineDesign(height, span, [arm], attachments)


def _support_sites(route: Plot, design: LineDesign) -> list[Plot]:
    """A square for each tower or pole, from before the route's start to past its end."""
    spans_each_way = int(route.half_length / design.span) + 1
    half_size = 0.1 * design.height
    indices = range(-spans_each_way, spans_each_way + 1)
    return [route.part(along=index * design.span, half_length=half_size, half_width=half_size) for index in indices]


def _pole_struts(design: LineDesign) -> list[Strut]:
    struts: list[Strut] = [((0, 0, 0), (0, 0, design.height))]
    for arm in design.arms:
        struts.append(((0, -arm.reach, arm.height), (0, arm.reach, arm.height)))
    return struts


def _lattice_struts(scene: Scene, design: LineDesign) -> list[Strut]:
    """Four braced legs that taper to the lowest crossarm and again to the tip, and the crossarms."""
    height = design.height
    base_half_width = height * scene.uniform(0.07, 0.13)
    waist_half_width = scene.uniform(0.6, 1.2)
    profile_heights = [0, design.arms[-1].height, 0.9 * height, height]
    profile_half_widths = [base_half_width, waist_half_width, 0.8 * waist_half_width, 0.1]

    def ring(z: float) -> list[Point]:
        """Where the four legs are at this height."""
        half = float(np.interp(z, profile_heights, profile_half_widths))
        return [(half, half, z), (half, -half, z), (-half, -half, z), (-half, half, z)]

    struts: list[Strut] = []
    ring_heights = height * np.linspace(0, 1, int(height / BRACING_HEIGHT)) ** 0.8  # closer towards the top
    for lower, upper in pairwise(map(ring, ring_heights)):
        for leg in range(4):
            upright = (lower[leg], upper[leg])
            diagonal = (lower[leg], upper[leg - 1])
            other_diagonal = (lower[leg - 1], upper[leg])
            horizontal = (upper[leg], upper[leg - 1])
            struts += [upright, diagonal, other_diagonal, upright, horizontal]  # doubled legs look more solid
    for arm in design.arms:
        roots = ring(arm.height) + ring(arm.height + ARM_DEPTH * height)
        for side in (-1, 1):
            tip = (0.0, side * arm.reach, arm.height)
            struts += [(root, tip) for root in roots if root[1] * side > 0]
            insulator_end = (0, side * arm.reach, arm.height - INSULATOR_LENGTH * height)
            struts.append((tip, insulator_end))
            zigzag = []
            for step, outward in enumerate(np.linspace(0, 1, 8)):
                along = waist_half_width * (1 - outward) * (-1) ** step
                zigzag.append((along, side * arm.reach * outward, arm.height))
            struts += pairwise(zigzag)
    return struts


def _add_struts(scene: Scene, site: Plot, struts: list[Strut], radius: float, code: int) -> None:
    ground = scene.centre_elevation(site)
    ends = np.array(struts)  # (S, 2, 3)
    x, y = site.at(along=ends[..., 0], across=ends[..., 1])
    z = ground + ends[..., 2]
    scene.rods.append(
        Rods(x[:, 0], y[:, 0], z[:, 0], to_x=x[:, 1], to_y=y[:, 1], to_z=z[:, 1], radius=radius, code=code)
    )


def _add_wires(scene: Scene, sites: list[Plot], design: LineDesign, sag: float, radius: float) -> None:
    """A parabola of straight pieces for each wire and span."""
    across, up = np.array(design.attachments).T[..., None]  # (wires, 1) each
    share = np.linspace(0, 1, int(design.span / WIRE_PIECE))  # of the way along a span
    for start, end in pairwise(sites):
        start_ground = scene.centre_elevation(start)
        end_ground = scene.centre_elevation(end)
        x, y = start.at(share * design.span, across)
        taut = start_ground + (end_ground - start_ground) * share + up
        z = taut - 4 * sag * share * (1 - share)
        starts = x[:, :-1], y[:, :-1], z[:, :-1]
        ends = x[:, 1:], y[:, 1:], z[:, 1:]
        scene.rods.append(Rods(*starts, *ends, radius=radius, code=asprs.WIRE))
