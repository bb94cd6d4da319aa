"""What became of a folder of tiles."""

from typing import Literal

from pydantic import BaseModel, Field

from api_schemas.report import Report


class TileOutcome(BaseModel):
    name: str
    status: Literal["labelled", "up to date", "failed"]
    report: Report | None = None
    error: str | None = None


class Summary(BaseModel):
    tiles: list[TileOutcome]
    total: Report | None = Field(description="Pooled over the tiles that have a result. Null if none has.")

    @property
    def failed(self) -> list[TileOutcome]:
        return [tile for tile in self.tiles if tile.status == "failed"]
