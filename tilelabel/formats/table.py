"""The file formats that can be read.

A new one also needs its suffix in `FileFormat` and `INPUT_TYPES` of `api_schemas.options`: the HTTP contract.
"""

from typing import Any

from tilelabel.formats.format import Format
from tilelabel.formats.las.format import LasFormat
from tilelabel.formats.ply.format import PlyFormat

FORMATS: tuple[Format[Any], ...] = (
    LasFormat(),
    PlyFormat(),
)
