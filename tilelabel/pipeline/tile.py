"""The second step: points go to their blocks, and those that the network will not see get their labels."""

import numpy as np

from tilelabel.blocks.tiling import NO_PIECES, block_sizes, in_range, split_into_blocks
from tilelabel.evaluation.metrics import with_reference
from tilelabel.geometry.attributes import as_channels, pack_readings
from tilelabel.pipeline.context import RunContext
from tilelabel.pipeline.tasks import TileResult, TileTask
from tilelabel.runtime.progress import OnShare, counting
from tilelabel.runtime.scratch import put


def run_tile(task: TileTask, context: RunContext, on_share: OnShare) -> TileResult:
    tile, settings = context.tile(task.tile), context.card.preprocessing
    cloud, advance = tile.cloud, counting(task.stop - task.start, on_share)
    coding_bits: dict[int, np.ndarray] = {}
    cloud.coding_bits = coding_bits if task.notes_coding else None
    pieces, marks, blank, first, kept, misplaced = [NO_PIECES], [], set(settings.attributes), task.start, 0, 0
    chunks = with_reference(cloud, tile.reference, settings.attributes, slice(task.start, task.stop))
    with context.scratch.create(task.name) as out:
        for chunk, classes in chunks:
            task.frame.to_metres(chunk.xyz)
            placed, channels = in_range(chunk.xyz), as_channels(chunk.attributes, len(classes), settings)
            labels = context.labels(tile, len(classes))
            hidden, keep = labels.start(chunk, placed, classes)
            marks.append([put(out, column) for column in labels.columns])
            pieces.append(
                split_into_blocks(
                    out, settings, chunk.xyz, pack_readings(chunk.returns, channels), placed & ~hidden, first
                )
            )
            blank = {name for name in blank if not chunk.attributes[name].any()}
            first, kept, misplaced = first + len(keep), kept + keep.sum(), misplaced + (~placed & ~keep).sum()
            advance(len(keep))
        table = np.concatenate(pieces)
        return TileResult(
            file=task.name,
            sizes=list(block_sizes(table).items()),
            pieces=put(out, table),
            marks=marks,
            coding_bits=[put(out, bits) for bits in coding_bits.values()],
            kept=kept,
            misplaced=misplaced,
            blank=sorted(blank),
            warnings=sorted(cloud.warnings),
        )
