"""The task and the result of each stage. Tiles go by their numbers in the run.

Split jobs keep these in the database as JSON, and hash it. So its keys and their order must not change, and a field
that is renamed keeps its stored key as an alias.
"""

from typing import Annotated, ClassVar, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from api_schemas.options import Attribute, OutputFormat
from api_schemas.report import Report, Stage
from tilelabel.blocks.tiling import BlockKey
from tilelabel.formats.crs.units import MetricFrame
from tilelabel.inference.coverage import Coverage
from tilelabel.inference.zones import ZoneKey
from tilelabel.runtime.scratch import Span
from tilelabel.survey.layout import Footprint


class Result(BaseModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    seconds: float = 0  # that the task took


ResultT = TypeVar("ResultT", bound=Result)


class Task(BaseModel, Generic[ResultT]):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)
    result_type: ClassVar[type[Result]]

    stage: Stage
    name: str = ""  # of its scratch file; the executor sets it
    share: float = 0  # of the run's progress, in percent


class InspectResult(Result):
    name: str  # what messages call the tile
    points: int
    frame: MetricFrame
    footprint: Footprint | None  # where it lies, if that was asked and it has points
    can_seek: bool  # whether parts of it can be read by separate tasks
    needs_coding_bits: bool = Field(alias="notes_coding")  # see `PointCloud.coding_bits`
    provider: str  # the device or back end that runs the network
    warnings: list[str]


class InspectTask(Task[InspectResult]):
    """Raise whatever the header shows to be wrong, and find where the tile lies."""

    result_type = InspectResult
    stage: Literal["inspect"] = "inspect"
    tile: int
    locate_by: Literal["header", "points"] | None = None


class TileResult(Result):
    file: str  # the scratch file that the spans refer to
    sizes: list[tuple[BlockKey, int]]  # the points of each block
    pieces: Span  # a table of where each block's points are, as `split_into_blocks` makes it
    initial_labels: list[list[Span]] = Field(alias="marks")  # for each chunk, the columns of its `Labels`
    coding_bits: list[Span]  # for each chunk, if they are needed
    kept: int  # points that keep their class
    misplaced: int  # other points that are not numbers, or lie too far out for a block
    blank: list[Attribute]  # attributes that are zero at every point
    warnings: list[str]


class TileTask(Task[TileResult]):
    """Copy the points of a tile from index `start` up to `stop` to their blocks."""

    result_type = TileResult
    stage: Literal["tile"] = "tile"
    tile: int
    start: int
    stop: int
    frame: MetricFrame
    needs_coding_bits: bool = Field(alias="notes_coding")


class TileVotes(BaseModel):
    """The votes of a region's blocks on the points of one tile."""

    file: str  # the scratch file that the spans refer to
    provider: str
    decided: list[Span] = []  # arrays of `CHOICE`, for the points that have all their votes
    open: list[tuple[ZoneKey, BlockKey, Span]] = []  # votes on zones that another region shares
    coverage: list[Coverage] = []  # one for each block


class InferResult(Result):
    votes: dict[int, TileVotes] = Field(alias="returns")  # by tile


class InferTask(Task[InferResult]):
    """Run the network on a region's blocks."""

    result_type = InferResult
    stage: Literal["infer"] = "infer"
    blocks: list[tuple[BlockKey, list[int]]]  # each with the tiles that wait for its votes
    # Where the points in and around the blocks are: tile, scratch file and table of pieces, in the order of the points.
    parts_around: list[tuple[int, str, Span]] = Field(alias="context")


class StitchResult(Result):
    report: Report
    output_format: OutputFormat | None  # None if the labels stay in memory


class StitchTask(Task[StitchResult]):
    """Gather a tile's votes, and write its result."""

    result_type = StitchResult
    stage: Literal["stitch"] = "stitch"
    tile: int
    header: InspectResult
    tiled: list[TileResult] = Field(alias="dealt")
    votes: list[TileVotes] = Field(alias="returns")
    seconds: dict[Stage, float]  # that the earlier stages spent on the tile


AnyTask = InspectTask | TileTask | InferTask | StitchTask
read_task = TypeAdapter[AnyTask](Annotated[AnyTask, Field(discriminator="stage")]).validate_json
