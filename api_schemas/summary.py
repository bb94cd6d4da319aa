"""The outcome of labelling a folder of tiles."""

from typing import Literal

from pydantic import BaseModel, Field

from api_schemas.report import Report


class TileOutcome(BaseModel):
    """One tile's status, with its report or its error."""

    name: str
    status: Literal["labelled", "up to date", "failed"]
    report: Report | None = None
    error: str | None = None


class Summary(BaseModel):
    """The outcomes of all tiles, and their reports pooled into one."""

    tiles: list[TileOutcome]
    total: Report | None = Field(description="Pooled over the tiles that have a result. Null if none has.")

    @property
    def failed(self) -> list[TileOutcome]:
        return [tile for tile in self.tiles if tile.status == "failed"]
