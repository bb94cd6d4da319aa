"""The names that a job's result and products have when they are saved in one folder."""

import json
import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote

from api_schemas.options import PRODUCT_SUFFIXES, SUFFIXES, OutputFormat

RESULT = "result"  # the key of the labelled cloud, beside the keys of the products


def file_names(stem: str, output_format: OutputFormat, products: Iterable[str]) -> dict[str, str]:
    """The file names of the result and of the given products, by key."""
    product_keys = set(products)
    names = {RESULT: stem + SUFFIXES[output_format]}
    for key, suffix in PRODUCT_SUFFIXES.items():
        if key in product_keys:
            names[key] = stem + suffix
    return names


def renamed_stac(item: bytes, names: Mapping[str, str]) -> bytes:
    """A copy of a STAC item whose id and asset links follow `names`, the file names by key."""
    document = json.loads(item)
    document["id"] = names["stac"].removesuffix(PRODUCT_SUFFIXES["stac"])
    for key, asset in document["assets"].items():
        # STAC tools take a local href as a plain path, so only what would break a URL is escaped.
        escaped_name = re.sub("[%#?]", lambda match: quote(match[0]), names[key])
        asset["href"] = f"./{escaped_name}"
    return json.dumps(document, indent=2).encode()
