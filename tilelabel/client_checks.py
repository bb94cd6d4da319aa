"""What a client can refuse before it sends or fetches a file."""

from pathlib import Path

from api_schemas.job import JobOptions
from api_schemas.job_files import file_names
from api_schemas.model_card import ModelCard
from tilelabel.client_http import Connection
from tilelabel.errors import ModelError
from tilelabel.formats import open_cloud
from tilelabel.formats.declared_units import parse_crs
from tilelabel.formats.output import check_destination, format_of, stem_of
from tilelabel.formats.units import resolve_frame
from tilelabel.preflight import check_headers


def check_inputs(connection: Connection, source: Path, reference: Path | None, options: JobOptions) -> None:
    cloud, truth = open_cloud(source, ply_names=options.ply_names), open_cloud(reference) if reference else None
    resolve_frame(cloud, options.units, options.z_units, parse_crs(options.crs))
    cards = {card.name: card for card in connection.fetch(list[ModelCard], "GET", "/v1/models")}
    for name in map(str.strip, options.model.split(",")):
        if name not in cards:
            raise ModelError(f"the service has no model {name!r}: it has {', '.join(cards)}")
        check_headers(cloud, truth, cards[name], options)


def output_paths(destination: Path, options: JobOptions, inputs: list[Path]) -> dict[str, Path]:
    """By key, where the result and the products go. Raises unless each can be written, and none is an input."""
    names = file_names(stem_of(destination), format_of(destination), options.product_keys)
    paths = {key: destination.with_name(name) for key, name in names.items()} | {"result": destination}
    for path in paths.values():
        check_destination(path, [each for each in inputs if each.exists()])
    return paths
