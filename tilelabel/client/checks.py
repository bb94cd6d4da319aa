"""What a client can refuse before it sends or fetches a file."""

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


def served_cards(connection: Connection, options: JobOptions) -> list[ModelCard]:
    cards = {card.name: card for card in connection.fetch(list[ModelCard], "GET", "/v1/models")}
    names = [name.strip() for name in options.model.split(",")]
    if unknown := [name for name in names if name not in cards]:
        raise ModelError(f"the service has no model {unknown[0]!r}: it has {', '.join(cards)}")
    return [cards[name] for name in names]


def check_inputs(cards: list[ModelCard], source: Path, reference: Path | None, options: JobOptions) -> CloudFile:
    cloud, truth = open_cloud(source, ply_names=options.ply_names), open_cloud(reference) if reference else None
    resolve_frame(cloud, options.units, options.z_units, parse_crs(options.crs))
    for card in cards:
        check_headers(cloud, truth, card, options)
    return cloud


def check_folder(
    connection: Connection, source: Path, destination: Path, options: JobOptions
) -> tuple[dict[Path, Path], list[TileOutcome]]:
    """The tiles to send, each with its result, and those that are refused. Settles `options.output_format`."""
    tiles, cards, refused = tiles_in(source), served_cards(connection, options), []
    if len(tiles) > MAX_SET_TILES:
        raise BadFileError(f"{source} has {len(tiles):,} tiles, and a set takes at most {MAX_SET_TILES:,}")
    results = dict(zip(tiles, destinations(tiles, destination, options.output_format, options, tiles), strict=True))
    if len(formats := set(map(format_of, results.values()))) == 1:
        options.output_format = formats.pop()
    elif not formats <= {"las", "laz"}:
        raise BadOptionError(
            f"bad option output_format: {source} mixes {', '.join(sorted(formats))}, so a set needs it"
        )
    for tile in tiles:
        try:
            if options.format_for(check_inputs(cards, tile, None, options).format) != format_of(results[tile]):
                raise BadFileError(f"{shown(tile)} is not what its suffix says, so a set needs output_format for it")
        except (BadFileError, BadOptionError) as error:
            refused.append(TileOutcome(name=shown(tile.name), status="failed", error=str(error)))
            del results[tile]
    return results, refused
