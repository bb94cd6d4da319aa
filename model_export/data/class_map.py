"""The user's classes: which codes in the files stand for each, and which code it is written as."""

import json
from collections import Counter
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, RootModel, ValidationError, model_validator

from api_schemas.model_card import NO_LABEL, ModelClass, SourceCode
from api_schemas.problem import describe_invalid
from model_export.data.airborne_classes import CLASSES
from tilelabel import asprs
from tilelabel.errors import BadFileError

IGNORED = "ignore"  # the name under which a map lists the codes of unlabelled points
MAX_CLASSES = 64
LAS_CODES = range(1, 256)  # that a class can be written as
USER_CODES = range(64, 256)  # that ASPRS leaves to users
HIGHEST_LEGACY_CODE = 31  # the older point formats have five bits for the class
SPARE_LEGACY_CODES = range(23, HIGHEST_LEGACY_CODE + 1)

_STANDARD_CODES = {entry.name: entry.code for entry in CLASSES}


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


class MappedClass(BaseModel):
    """One class: 2, [2, 8] or {"codes": [2, 8], "write": 2}."""

    model_config = ConfigDict(extra="forbid")

    codes: Annotated[list[SourceCode], BeforeValidator(_as_list)]
    write: int | None = Field(None, ge=1, le=255)

    @model_validator(mode="before")
    @classmethod
    def _accept_codes_alone(cls, value: object) -> object:
        return value if isinstance(value, dict) else {"codes": value}


class ClassMap(RootModel[dict[str, MappedClass]]):
    """The classes by name, and perhaps an entry named IGNORED."""

    @model_validator(mode="after")
    def _is_unambiguous(self) -> "ClassMap":
        classes = self._without_ignored()
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise ValueError(f"it must have 2 to {MAX_CLASSES} classes, and has {len(classes)}")
        if not all(name and name.isprintable() for name in classes):
            raise ValueError("a class's name must be printable text")
        _refuse_repeats(self._source_codes(), "the code {} stands for two classes")
        _refuse_repeats([entry.write for entry in classes.values() if entry.write], "two classes are written as {}")
        _refuse_repeats([name.strip().lower() for name in self.root], "two classes are named {!r}")
        return self

    def _without_ignored(self) -> dict[str, MappedClass]:
        return {name.strip(): entry for name, entry in self.root.items() if not _is_ignored(name)}

    def _source_codes(self) -> list[int]:
        """The codes of all entries, each once for every entry that lists it."""
        codes: list[int] = []
        for entry in self.root.values():
            codes += set(entry.codes)
        return codes

    @property
    def ignored(self) -> set[int] | None:
        """The codes of unlabelled points. None if the map does not list them: then all codes that it omits are."""
        for name, entry in self.root.items():
            if _is_ignored(name):
                return set(entry.codes)
        return None

    def classes(self) -> list[ModelClass]:
        """The model's outputs, in the order of the map."""
        by_height = self._split_by_height()
        written = self._written_codes(by_height)
        classes = []
        for name, entry in self._without_ignored().items():
            code = written[name]
            is_split = by_height.get(name) == code
            classes.append(ModelClass(name=name, code=code, by_height=is_split, source_codes=entry.codes))
        return classes

    def _split_by_height(self) -> dict[str, int]:
        """The classes whose codes are those that ASPRS tells apart by height, such as 3, 4 and 5, and their code."""
        classes = self._without_ignored()
        if not any(asprs.GROUND in entry.codes for entry in classes.values()):
            return {}  # heights are measured from the ground
        requested = {entry.write for entry in classes.values()}
        by_height = {}
        for name, entry in classes.items():
            for code, parts in asprs.SPLIT_BY_HEIGHT.items():
                if set(entry.codes) == set(parts) and requested.isdisjoint(parts):
                    by_height[name] = code
        return by_height

    def _written_codes(self, by_height: dict[str, int]) -> dict[str, int]:
        """A different code for each class.

        In order of preference: its `write`, its code in `by_height`, its first source code that LAS can hold,
        the standard code for its name, or a spare one.
        """
        classes = self._without_ignored()
        requested = {name: entry.write for name, entry in classes.items() if entry.write}
        written = by_height | requested
        taken = set(requested.values())
        for name in by_height:
            taken.update(classes[name].codes)

        def assign(name: str, candidates: Iterable[int]) -> None:
            free = [code for code in candidates if code not in taken]
            if free and name not in written:
                written[name] = free[0]
                taken.add(free[0])

        for name, entry in classes.items():
            assign(name, [code for code in entry.codes if code in LAS_CODES])
        for name in classes:
            if name.lower() in _STANDARD_CODES:
                assign(name, [_STANDARD_CODES[name.lower()]])
        for name in classes:
            assign(name, self._spare_codes())
        return written

    def _spare_codes(self) -> list[int]:
        """Codes with no standard meaning. If the files may be of an older point format, those that fit come first."""
        sources = set(self._source_codes())
        if max(sources, default=0) > HIGHEST_LEGACY_CODE:
            return list(USER_CODES)
        legacy = [code for code in SPARE_LEGACY_CODES if code not in sources]
        return [*legacy, *USER_CODES]


def _is_ignored(name: str) -> bool:
    return name.strip().lower() == IGNORED


def _refuse_repeats(values: Iterable[Hashable], message: str) -> None:
    """Raise a ValueError if a value occurs twice. `message` is formatted with that value."""
    for value, times in Counter(values).items():
        if times > 1:
            raise ValueError(message.format(value))


def read_class_map(path: Path) -> ClassMap:
    """The class map in a JSON file."""

    def dict_of_unique_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
        _refuse_repeats([name for name, _ in pairs], "{!r} is listed twice")
        return dict(pairs)

    try:
        return ClassMap.model_validate(json.loads(path.read_bytes(), object_pairs_hook=dict_of_unique_keys))
    except ValidationError as error:
        cause = describe_invalid(error.errors())
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise BadFileError(f'{path} is not a class map such as {{"ground": [2], "plants": [3, 4, 5]}}: {cause}')


def allowed_by_code(classes: list[ModelClass]) -> np.ndarray:
    """A table from each source code to the bit of its class, or to 0."""
    highest_bit = 1 << (len(classes) - 1)
    allowed = np.zeros(NO_LABEL + 1, np.min_scalar_type(highest_bit))
    for index, entry in enumerate(classes):
        allowed[entry.source_codes] = 1 << index
    return allowed
