"""`tilelabel simulate`: write a simulated airborne scan."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tilelabel_cli import display

_LANDSCAPES = (
    "village, city, downtown, old-town, hill-town, industry, logistics, polder, plain, coast, hills, forest or alpine."
)


def simulate(
    destination: Annotated[Path, Argument(metavar="OUT", help="A .las or .laz file.")],
    size: Annotated[float, Option(help="The tile's side in metres.")] = 100,
    density: Annotated[float, Option(help="Pulses per m².")] = 10,
    seed: Annotated[int, Option(min=0)] = 0,
    landscape: Annotated[str, Option(help=_LANDSCAPES)] = "village",
) -> None:
    """Write a simulated airborne scan, with its true classes."""
    from model_export.simulation import simulator

    simulator.check_name(destination)
    scan = simulator.simulate(size, density, seed, landscape)
    simulator.write_scan(scan, destination)
    display.output.print(f"Wrote {len(scan.xyz):,} simulated points to {destination}", soft_wrap=True)
