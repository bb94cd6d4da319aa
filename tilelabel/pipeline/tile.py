"""The tile stage: sort points into blocks, and give each point the class that it has unless a vote replaces it."""

import numpy as np

from tilelabel.blocks.tiling import NO_PIECES, block_sizes, in_range, split_into_blocks
from tilelabel.evaluation.metrics import with_reference
from tilelabel.geometry.attributes import as_channels, pack_readings
from tilelabel.pipeline.context import RunContext
from tilelabel.pipeline.tasks import TileResult, TileTask
from tilelabel.runtime.progress import OnShare, counting
from tilelabel.runtime.scratch import put


def run_tile(task: TileTask, context: RunContext, on_share: OnShare) -> TileResult:
    tile = context.tile(task.tile)
    cloud = tile.cloud
    settings = context.card.preprocessing
    advance = counting(task.stop - task.start, on_share)
    coding_bits: dict[int, np.ndarray] = {}
    cloud.coding_bits = coding_bits if task.needs_coding_bits else None  # the reading fills it

    piece_tables = [NO_PIECES]
    initial_labels = []
    blank_attributes = set(settings.attributes)
    kept = 0
    misplaced = 0
    first_index = task.start  # of the chunk's points
    chunks = with_reference(cloud, tile.reference, settings.attributes, slice(task.start, task.stop))
    with context.scratch.create(task.name) as out:
        for chunk, reference_classes in chunks:
            point_count = len(chunk.classes)
            task.frame.to_metres(chunk.xyz)
            is_in_range = in_range(chunk.xyz)

            labels = context.new_labels(tile, point_count)
            is_hidden, is_kept = labels.start(chunk, is_in_range, reference_classes)
            initial_labels.append([put(out, column) for column in labels.columns])

            readings = pack_readings(chunk.returns, as_channels(chunk.attributes, point_count, settings))
            is_for_network = is_in_range & ~is_hidden
            piece_tables.append(split_into_blocks(out, settings, chunk.xyz, readings, is_for_network, first_index))

            blank_attributes = {name for name in blank_attributes if not chunk.attributes[name].any()}
            kept += is_kept.sum()
            misplaced += (~is_in_range & ~is_kept).sum()
            first_index += point_count
            advance(point_count)
        pieces = np.concatenate(piece_tables)
        return TileResult(
            file=task.name,
            sizes=list(block_sizes(pieces).items()),
            pieces=put(out, pieces),
            initial_labels=initial_labels,
            coding_bits=[put(out, bits) for bits in coding_bits.values()],
            kept=kept,
            misplaced=misplaced,
            blank=sorted(blank_attributes),
            warnings=sorted(cloud.warnings),
        )
