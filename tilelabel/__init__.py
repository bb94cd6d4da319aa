"""Label LiDAR tiles with ASPRS classes.

The public names are exported here, and `Client` loads on first use so that local labelling starts without httpx.
"""

from typing import TYPE_CHECKING

from api_schemas.metrics import Evaluation
from api_schemas.report import Report
from api_schemas.summary import Summary
from tilelabel.api import evaluate, label, label_folder, label_points
from tilelabel.errors import TilelabelError

if TYPE_CHECKING:
    from tilelabel.client import Client

__all__ = [
    "Client",
    "Evaluation",
    "Report",
    "Summary",
    "TilelabelError",
    "evaluate",
    "label",
    "label_folder",
    "label_points",
]


def __getattr__(name: str) -> "type[Client]":
    if name != "Client":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tilelabel.client import Client

    return Client
