"""PLY has no place for a CRS, so a LAS file's CRS records travel in comments, and its units with them."""

import base64
import re
from contextlib import suppress

from tilelabel.formats.las.layout import CRS_RECORDS, MAX_VLR_BYTES, Vlr, split_vlrs
from tilelabel.formats.las.reader import LasCloud

_PREFIX = "comment las_crs_records "


def as_comments(cloud: LasCloud) -> str:
    """In short lines, since rply, which CloudCompare and Open3D read with, takes no more than 1,024 characters."""
    payloads = {key: payload for key in CRS_RECORDS if (payload := cloud.payload(key))}
    records = b"".join(Vlr.create(key, payload[:MAX_VLR_BYTES]).raw for key, payload in payloads.items())
    return "".join(f"{_PREFIX}{line}\n" for line in base64.encodebytes(records).decode().split())


def from_comments(header: bytes) -> dict[tuple[bytes, int], bytes]:
    with suppress(ValueError):
        records = base64.b64decode(b"".join(re.findall(rb"%b(\S+)" % _PREFIX.encode(), header)))
        return {vlr.key: vlr.payload for vlr in split_vlrs(records) if vlr.key in CRS_RECORDS}
    return {}
