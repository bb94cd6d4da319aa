"""What each step is told, and what it answers. Tiles go by their numbers in the run."""

from typing import Annotated, ClassVar, Generic, Literal, TypeVar

from pydantic import BaseModel, Field, TypeAdapter

from api_schemas.options import Attribute, OutputFormat
from api_schemas.report import Report, Stage
from tilelabel.blocks.tiling import BlockKey
from tilelabel.formats.crs.units import MetricFrame
from tilelabel.inference.coverage import Coverage
from tilelabel.inference.voting import ZoneKey
from tilelabel.runtime.scratch import Span
from tilelabel.survey.layout import Footprint


class Answer(BaseModel):
    seconds: float = 0


Answered = TypeVar("Answered", bound=Answer)


class Order(BaseModel, Generic[Answered]):
    answer: ClassVar[type[Answer]]

    stage: Stage
    name: str = ""  # of its file on the shelf
    share: float = 0  # of the run, in percent


class Inspected(Answer):
    name: str
    points: int
    frame: MetricFrame
    footprint: Footprint | None
    can_seek: bool
    notes_coding: bool  # whether the writer wants `LasCloud.coding_bits`
    provider: str
    warnings: list[str]


class Inspect(Order[Inspected]):
    """Raise whatever the header shows to be wrong, and find where the tile lies."""

    answer = Inspected
    stage: Literal["inspect"] = "inspect"
    tile: int
    locate_by: Literal["header", "points"] | None = None


class Dealt(Answer):
    file: str
    sizes: list[tuple[BlockKey, int]]
    pieces: Span  # a table, as `deal` makes them
    marks: list[list[Span]]  # for each chunk, the columns of its `Labels`
    coding_bits: list[Span]
    kept: int
    misplaced: int
    blank: list[Attribute]  # zero at every point
    warnings: list[str]


class Deal(Order[Dealt]):
    """Copy a run of a tile's points to their blocks."""

    answer = Dealt
    stage: Literal["tile"] = "tile"
    tile: int
    start: int
    stop: int
    frame: MetricFrame
    notes_coding: bool


class Returns(BaseModel):
    """What a region's blocks say about the points of one tile."""

    file: str
    provider: str
    decided: list[Span] = []
    open: list[tuple[ZoneKey, BlockKey, Span]] = []  # ballots on zones that another region shares
    coverage: list[Coverage] = []


class Voted(Answer):
    returns: dict[int, Returns]


class Vote(Order[Voted]):
    """Run the network on a region's blocks."""

    answer = Voted
    stage: Literal["infer"] = "infer"
    blocks: list[tuple[BlockKey, list[int]]]  # each with the tiles that wait for it
    context: list[tuple[int, str, Span]]  # tile, file and pieces, in the order of the points


class Stitched(Answer):
    report: Report
    output_format: OutputFormat


class Stitch(Order[Stitched]):
    """Gather a tile's votes, and write its result."""

    answer = Stitched
    stage: Literal["stitch"] = "stitch"
    tile: int
    header: Inspected
    dealt: list[Dealt]
    returns: list[Returns]
    seconds: dict[Stage, float]


AnyOrder = Inspect | Deal | Vote | Stitch
read_order = TypeAdapter[AnyOrder](Annotated[AnyOrder, Field(discriminator="stage")]).validate_json
