"""Parsing options that are lists. Each is text such as `2,6` or `6:64,2:8`, and in Python may be a list or a dict."""

import re
from collections.abc import Collection, Mapping

HIGHEST_CODE = 255
NO_DEFAULTS = "none"  # in keep_classes: do not keep the classes that are kept by default

# How much of a user's text an error message repeats, in characters.
MAX_QUOTED_LENGTH = 40
_MAX_QUOTED_CODE_LENGTH = 20


def words(value: object) -> list[str]:
    """Split a value at commas, semicolons and spaces. A pair stays one word, in the form `left:right`."""
    if value is None:
        return []
    if isinstance(value, Mapping):
        text = ",".join(f"{left}:{right}" for left, right in value.items())
    elif isinstance(value, Collection) and not isinstance(value, str):
        text = ",".join(map(str, value))
    else:
        text = str(value)
    text = re.sub(r"\s*[:=]\s*", ":", text)
    return re.findall(r"[^\s,;]+", text)


def class_code(word: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", word) or int(word) > HIGHEST_CODE:
        raise ValueError(f"{word[:_MAX_QUOTED_CODE_LENGTH]!r} is not a class code from 0 to {HIGHEST_CODE}")
    return int(word)


def pairs(value: object, example: str) -> dict[str, str]:
    """Parse `left:right` pairs. Keys are in lower case without leading zeros, and `example` is for error messages."""
    parsed: dict[str, str] = {}
    for word in words(value):
        left, _, right = word.partition(":")
        if not (left and right):
            raise ValueError(f"must be pairs such as {example}, and {word[:MAX_QUOTED_LENGTH]!r} is not one")
        key = left.lower().lstrip("0") or "0"
        if key in parsed and parsed[key] != right:
            raise ValueError(f"{left[:MAX_QUOTED_LENGTH]} is given twice")
        parsed[key] = right
    return parsed
