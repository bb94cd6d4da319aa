"""Options that are lists. Each is text such as `2,6` or `6:64,2:8`, and in Python may be a list or a dict."""

import re
from collections.abc import Collection, Mapping

HIGHEST_CODE = 255
NO_DEFAULTS = "none"


def words(value: object) -> list[str]:
    if isinstance(value, Mapping):
        value = [f"{left}:{right}" for left, right in value.items()]
    is_list = isinstance(value, Collection) and not isinstance(value, str)
    text = ",".join(map(str, value)) if is_list else str(value)  # type: ignore[call-overload]
    return re.findall(r"[^\s,;]+", re.sub(r"\s*[:=]\s*", ":", text))


def class_code(word: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", word) or int(word) > HIGHEST_CODE:
        raise ValueError(f"{word[:20]!r} is not a class code from 0 to {HIGHEST_CODE}")
    return int(word)


def pairs(value: object, example: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for word in words(value):
        left, _, right = word.partition(":")
        if not (left and right):
            raise ValueError(f"must be pairs such as {example}, and {word[:40]!r} is not one")
        if found.setdefault(left.lower().lstrip("0") or "0", right) != right:
            raise ValueError(f"{left[:40]} is given twice")
    return found
