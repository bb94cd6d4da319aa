"""What a job's files are called when they lie side by side."""

import json
import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote

from api_schemas.options import PRODUCT_SUFFIXES, SUFFIXES, OutputFormat

RESULT = "result"


def file_names(stem: str, output_format: OutputFormat, products: Iterable[str]) -> dict[str, str]:
    """By key: `result`, and those of the products."""
    made = set(products)
    beside: dict[str, str] = {key: stem + suffix for key, suffix in PRODUCT_SUFFIXES.items() if key in made}
    return {RESULT: stem + SUFFIXES[output_format], **beside}


def renamed_stac(item: bytes, names: Mapping[str, str]) -> bytes:
    """The same item, for files of these names beside it."""
    document = json.loads(item)
    document["id"] = names["stac"].removesuffix(PRODUCT_SUFFIXES["stac"])
    for key, asset in document["assets"].items():
        # STAC tools take a local href as a plain path, so only what would break a URL is escaped.
        asset["href"] = "./" + re.sub("[%#?]", lambda match: quote(match[0]), names[key])
    return json.dumps(document, indent=2).encode()
