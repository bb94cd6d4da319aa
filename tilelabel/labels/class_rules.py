"""Which of a file's own classes are kept, and in which codes the model's classes are written."""

from collections.abc import Iterable, Sequence

import numpy as np

from api_schemas.model_card import NO_LABEL, ModelClass
from api_schemas.option_lists import NO_DEFAULTS, pairs, words
from api_schemas.options import LabelOptions
from tilelabel import asprs
from tilelabel.asprs import CODE_COUNT
from tilelabel.errors import BadOptionError


class ClassRules:
    """The options `keep_classes`, `only_classes` and `map_classes`, checked against a model.

    A model code is one that the model gives. An output code is what `map_classes` makes of it.
    """

    def __init__(self, classes: Sequence[ModelClass], options: LabelOptions) -> None:
        self.classes = classes
        model_names = asprs.class_names(classes)

        # The model code of points that get no class. In a class map of the user's own, 1 may be taken.
        is_other_free = model_names[asprs.OTHER] == asprs.class_names()[asprs.OTHER]
        self.undecided = asprs.OTHER if is_other_free else asprs.NEVER_CLASSIFIED
        model_codes = _model_codes(classes, self.undecided)

        # only_classes
        only = [int(word) for word in words(options.only_classes or "")]
        _check_codes("only_classes", only, model_codes)
        self.writes_all = not only
        self.is_written = np.isin(np.arange(CODE_COUNT), only or model_codes)  # by model code

        # keep_classes. Noise and overlap would mislead the network, so they are also hidden from it.
        # Kept ground or buildings are context that it needs.
        keep_words = words(options.keep_classes or "")
        asked_to_keep = [int(word) for word in keep_words if word != NO_DEFAULTS]
        self.hidden = [] if NO_DEFAULTS in keep_words else asprs.kept_codes(classes)
        self.kept = sorted({*self.hidden, *asked_to_keep})

        # map_classes
        mapped = {int(source): int(target) for source, target in pairs(options.map_classes or "", "").items()}
        _check_codes("map_classes", mapped, model_codes)
        self.targets = list(mapped.values())
        self.output_code = np.arange(CODE_COUNT, dtype=np.uint8)  # by model code
        self.output_code[list(mapped)] = self.targets
        self.names = list(model_names)  # by output code
        self.model_code = np.arange(CODE_COUNT, dtype=np.uint8)  # by output code: what a kept class stands for
        for target in self.targets:
            sources = [code for code in model_codes if self.output_code[code] == target]
            self.names[target] = " or ".join(model_names[code] for code in sources)
            if len(sources) == 1 and target not in self.hidden:
                self.model_code[target] = sources[0]

    @property
    def highest_code(self) -> int:
        """The highest output code that may be written."""
        return int(self.output_code[self.is_written].max())


def _model_codes(classes: Sequence[ModelClass], undecided: int) -> list[int]:
    """Every code that a model can give."""
    codes = {undecided}
    for entry in classes:
        codes.update(asprs.written_codes(entry))
    return sorted(codes)


def _check_codes(option: str, codes: Iterable[int], model_codes: list[int]) -> None:
    unknown = set(codes) - set(model_codes)
    if unknown:
        known = ", ".join(map(str, model_codes))
        raise BadOptionError(f"bad option {option}: the model has no class {min(unknown)}, only {known}")


def reference_table(rules: ClassRules) -> np.ndarray:
    """A table from each code of a reference to the output code that it is scored as, or 0 if it is not scored.

    A reference may use the codes that the model was trained from, or those that the user maps its classes to.
    """
    table = np.zeros(NO_LABEL + 1, np.uint8)
    if not any(entry.source_codes for entry in rules.classes):
        table[:CODE_COUNT] = rules.output_code
    table[rules.targets] = rules.targets
    for entry in rules.classes:
        model_codes = entry.source_codes if entry.by_height else entry.code
        table[entry.source_codes] = rules.output_code[model_codes]
    return table
