"""The user's classes: which codes in the files stand for each, and which code it is written as."""

import json
from collections import Counter
from itertools import chain, count
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, RootModel, ValidationError, model_validator

from api_schemas.model_card import NO_LABEL, ModelClass, SourceCode
from api_schemas.problem import describe_invalid
from model_export.data.tiles import CLASSES
from tilelabel import asprs
from tilelabel.errors import BadFileError

IGNORED = "ignore"  # the name under which a map lists the codes of unlabelled points
MAX_CLASSES = 64
FIRST_FREE_CODE = 64  # ASPRS leaves the codes from here on to users
SPARE_LEGACY_CODES = range(23, 32)  # for files that may be of a point format with five bits for the class


class MappedClass(BaseModel):
    model_config = ConfigDict(extra="forbid")

    codes: Annotated[list[SourceCode], BeforeValidator(lambda x: x if isinstance(x, list) else [x])]
    write: int | None = Field(None, ge=1, le=255)

    @model_validator(mode="before")
    @classmethod
    def _codes_alone(cls, value: object) -> object:
        return value if isinstance(value, dict) else {"codes": value}


class ClassMap(RootModel[dict[str, MappedClass]]):
    @model_validator(mode="after")
    def _is_unambiguous(self) -> "ClassMap":
        named = self._named()
        if not 2 <= len(named) <= MAX_CLASSES:
            raise ValueError(f"it must have 2 to {MAX_CLASSES} classes, and has {len(named)}")
        if not all(name.isprintable() and name for name in named):
            raise ValueError("a class's name must be printable text")
        for what, values in (
            ("the code {} stands for two classes", [code for entry in self.root.values() for code in set(entry.codes)]),
            ("two classes are written as {}", [entry.write for entry in named.values() if entry.write]),
            ("two classes are named {!r}", [name.strip().lower() for name in self.root]),
        ):
            if repeated := [value for value, times in Counter(values).items() if times > 1]:
                raise ValueError(what.format(repeated[0]))
        return self

    def _named(self) -> dict[str, MappedClass]:
        return {name.strip(): entry for name, entry in self.root.items() if name.strip().lower() != IGNORED}

    @property
    def ignored(self) -> set[int] | None:
        """None if the map does not say, in which case all codes that it leaves out are."""
        return next((set(entry.codes) for name, entry in self.root.items() if name.strip().lower() == IGNORED), None)

    def classes(self) -> list[ModelClass]:
        """A class is written as its own first code that LAS can hold, or as ASPRS has its name, or as a free one."""
        named, standard = self._named(), {entry.name: entry.code for entry in CLASSES}
        written = {name: entry.write for name, entry in named.items() if entry.write}
        sources = {code for entry in self.root.values() for code in entry.codes}
        has_ground = any(asprs.GROUND in entry.codes for entry in named.values())
        split = {
            name: code
            for name, entry in named.items()
            for code, parts in asprs.SPLIT_BY_HEIGHT.items()
            if has_ground and set(entry.codes) == set(parts) and set(parts).isdisjoint(written.values())
        }
        taken = {*written.values(), *(code for name in split for code in named[name].codes)}
        written = split | written
        own = {name: [code for code in entry.codes if 0 < code < 256] for name, entry in named.items()}
        by_name = {name: [standard[name.lower()]] for name in named if name.lower() in standard}
        spare = [code for code in SPARE_LEGACY_CODES if code not in sources and max(sources, default=0) <= 31]
        for choices in (own, by_name, {name: chain(spare, count(FIRST_FREE_CODE)) for name in named}):
            for name, codes in choices.items():
                if name not in written and (code := next((each for each in codes if each not in taken), None)):
                    written[name] = code
                    taken.add(code)
        return [
            ModelClass(
                name=name, code=written[name], by_height=split.get(name) == written[name], source_codes=entry.codes
            )
            for name, entry in named.items()
        ]


def read_class_map(path: Path) -> ClassMap:
    def refuse_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
        if repeated := [name for name, times in Counter(name for name, _ in pairs).items() if times > 1]:
            raise ValueError(f"{repeated[0]!r} is listed twice")
        return dict(pairs)

    try:
        return ClassMap.model_validate(json.loads(path.read_bytes(), object_pairs_hook=refuse_repeats))
    except ValidationError as error:
        cause = describe_invalid(error.errors())
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise BadFileError(f'{path} is not a class map such as {{"ground": [2], "plants": [3, 4, 5]}}: {cause}')


def allowed_by_code(classes: list[ModelClass]) -> np.ndarray:
    """For each code, the bit of its class, or 0."""
    allowed = np.zeros(NO_LABEL + 1, np.min_scalar_type(1 << len(classes) - 1))
    for index, entry in enumerate(classes):
        allowed[entry.source_codes] = 1 << index
    return allowed
