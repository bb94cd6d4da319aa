"""The checks that the client runs before an upload, so that a bad file or option fails without being sent."""

from pathlib import Path

from api_schemas.job import MAX_SET_TILES, JobOptions
from api_schemas.model_card import ModelCard
from api_schemas.summary import TileOutcome
from tilelabel.client.connection import Connection
from tilelabel.errors import BadFileError, BadOptionError, ModelError
from tilelabel.formats.cloud import CloudFile
from tilelabel.formats.crs.declared_units import parse_crs
from tilelabel.formats.crs.units import resolve_frame
from tilelabel.formats.opening import open_cloud
from tilelabel.formats.output import format_of
from tilelabel.pipeline.preflight import check_headers
from tilelabel.runtime.paths import shown
from tilelabel.survey.tile_files import destinations, tiles_in


def fetch_model_cards(connection: Connection, options: JobOptions) -> list[ModelCard]:
    """The service's cards of the models that `options` names."""
    available = connection.fetch(list[ModelCard], "GET", "/v1/models")
    cards = {card.name: card for card in available}
    names = [name.strip() for name in options.model.split(",")]
    for name in names:
        if name not in cards:
            raise ModelError(f"the service has no model {name!r}: it has {', '.join(cards)}")
    return [cards[name] for name in names]


def check_inputs(cards: list[ModelCard], source: Path, reference: Path | None, options: JobOptions) -> CloudFile:
    """Check the headers of a tile and its reference against the models and options. Returns the opened tile."""
    cloud = open_cloud(source, ply_names=options.ply_names)
    reference_cloud = open_cloud(reference) if reference else None
    resolve_frame(cloud, options.units, options.z_units, parse_crs(options.crs))  # raises for unusable units
    for card in cards:
        check_headers(cloud, reference_cloud, card, options)
    return cloud


def check_folder(
    connection: Connection, source: Path, destination: Path, options: JobOptions
) -> tuple[dict[Path, Path], list[TileOutcome]]:
    """Check a folder's tiles. Returns the output path of each good tile, and a failed outcome for each bad one.

    Sets `options.output_format` if all outputs have the same format.
    """
    tiles = tiles_in(source)
    cards = fetch_model_cards(connection, options)
    if len(tiles) > MAX_SET_TILES:
        raise BadFileError(f"{source} has {len(tiles):,} tiles, and a set takes at most {MAX_SET_TILES:,}")

    output_paths = destinations(tiles, destination, options.output_format, options, tiles)
    outputs = dict(zip(tiles, output_paths, strict=True))
    formats = {format_of(path) for path in outputs.values()}
    if len(formats) == 1:
        options.output_format = formats.pop()
    elif not formats <= {"las", "laz"}:  # by default the service keeps only these two as they are
        mixed = ", ".join(sorted(formats))
        raise BadOptionError(f"bad option output_format: {source} mixes {mixed}, so a set needs it")

    rejected = []
    for tile in tiles:
        try:
            cloud = check_inputs(cards, tile, None, options)
            if options.format_for(cloud.format) != format_of(outputs[tile]):
                raise BadFileError(f"{shown(tile)} is not what its suffix says, so a set needs output_format for it")
        except (BadFileError, BadOptionError) as error:
            rejected.append(TileOutcome(name=shown(tile.name), status="failed", error=str(error)))
            del outputs[tile]
    return outputs, rejected
