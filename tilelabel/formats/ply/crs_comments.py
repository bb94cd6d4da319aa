"""PLY has no place for a CRS, so the CRS records of a LAS file are kept in comments, as base64."""

import base64
import re

from tilelabel.formats.cloud import PointCloud, RecordKey
from tilelabel.formats.las.layout import CRS_RECORDS, MAX_VLR_BYTES, Vlr, split_vlrs

_PREFIX = "comment las_crs_records "


def as_comments(cloud: PointCloud) -> list[str]:
    """Header lines. They are short, since rply, which CloudCompare and Open3D use, reads at most 1,024 characters."""
    records = b""
    for key in CRS_RECORDS:
        payload = cloud.crs_record(key)
        if payload:
            records += Vlr.create(key, payload[:MAX_VLR_BYTES]).raw
    return [_PREFIX + line for line in base64.encodebytes(records).decode().split()]


def from_comments(header: bytes) -> dict[RecordKey, bytes]:
    """The payload of each CRS record in a header. Comments that are damaged give none."""
    encoded_lines = re.findall(_PREFIX.encode() + rb"(\S+)", header)
    try:
        records = base64.b64decode(b"".join(encoded_lines))
    except ValueError:
        return {}
    return {vlr.key: vlr.payload for vlr in split_vlrs(records) if vlr.key in CRS_RECORDS}
