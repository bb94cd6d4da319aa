"""What each step is told, and what it answers. Tiles go by their numbers in the run.

Split jobs keep tasks and results in the database as JSON, so its keys must not change: aliases preserve older ones.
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
    seconds: float = 0


ResultT = TypeVar("ResultT", bound=Result)


class Task(BaseModel, Generic[ResultT]):
    result_type: ClassVar[type[Result]]

    stage: Stage
    name: str = ""  # of its file on the shelf
    share: float = 0  # of the run, in percent


class InspectResult(Result):
    name: str
    points: int
    frame: MetricFrame
    footprint: Footprint | None
    can_seek: bool
    notes_coding: bool  # whether the writer wants `LasCloud.coding_bits`
    provider: str
    warnings: list[str]


class InspectTask(Task[InspectResult]):
    """Raise whatever the header shows to be wrong, and find where the tile lies."""

    result_type = InspectResult
    stage: Literal["inspect"] = "inspect"
    tile: int
    locate_by: Literal["header", "points"] | None = None


class TileResult(Result):
    file: str
    sizes: list[tuple[BlockKey, int]]
    pieces: Span  # a table, as `split_into_blocks` makes them
    marks: list[list[Span]]  # for each chunk, the columns of its `Labels`
    coding_bits: list[Span]
    kept: int
    misplaced: int
    blank: list[Attribute]  # zero at every point
    warnings: list[str]


class TileTask(Task[TileResult]):
    """Copy a run of a tile's points to their blocks."""

    result_type = TileResult
    stage: Literal["tile"] = "tile"
    tile: int
    start: int
    stop: int
    frame: MetricFrame
    notes_coding: bool


class TileVotes(BaseModel):
    """What a region's blocks say about the points of one tile."""

    file: str
    provider: str
    decided: list[Span] = []
    open: list[tuple[ZoneKey, BlockKey, Span]] = []  # votes on zones that another region shares
    coverage: list[Coverage] = []


class InferResult(Result):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    votes: dict[int, TileVotes] = Field(alias="returns")


class InferTask(Task[InferResult]):
    """Run the network on a region's blocks."""

    result_type = InferResult
    stage: Literal["infer"] = "infer"
    blocks: list[tuple[BlockKey, list[int]]]  # each with the tiles that wait for it
    context: list[tuple[int, str, Span]]  # tile, file and pieces, in the order of the points


class StitchResult(Result):
    report: Report
    output_format: OutputFormat | None


class StitchTask(Task[StitchResult]):
    """Gather a tile's votes, and write its result."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    result_type = StitchResult
    stage: Literal["stitch"] = "stitch"
    tile: int
    header: InspectResult
    tiled: list[TileResult] = Field(alias="dealt")
    votes: list[TileVotes] = Field(alias="returns")
    seconds: dict[Stage, float]


AnyTask = InspectTask | TileTask | InferTask | StitchTask
read_task = TypeAdapter[AnyTask](Annotated[AnyTask, Field(discriminator="stage")]).validate_json
