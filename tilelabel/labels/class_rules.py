"""What becomes of a file's own classes, and in which codes the model's are written."""

from collections.abc import Sequence

import numpy as np

from api_schemas.model_card import NO_LABEL, ModelClass
from api_schemas.option_lists import NO_DEFAULTS, pairs, words
from api_schemas.options import LabelOptions
from tilelabel import asprs
from tilelabel.errors import BadOptionError


class ClassRules:
    """The options `keep_classes`, `only_classes` and `map_classes`, checked against a model. Tables go by code."""

    def __init__(self, classes: Sequence[ModelClass], options: LabelOptions) -> None:
        self.classes, names = classes, asprs.class_names(classes)
        # For points that get no class. In a class map of the user's own, 1 may be taken.
        self.undecided = (
            asprs.OTHER if names[asprs.OTHER] == asprs.class_names()[asprs.OTHER] else asprs.NEVER_CLASSIFIED
        )
        possible = sorted({self.undecided, *(code for entry in classes for code in asprs.written_codes(entry))})
        only = [int(word) for word in words(options.only_classes or "")]
        mapped = {int(ours): int(theirs) for ours, theirs in pairs(options.map_classes or "", "").items()}
        for option, codes in (("only_classes", only), ("map_classes", mapped)):
            if unknown := set(codes) - set(possible):
                raise BadOptionError(
                    f"bad option {option}: the model has no class {min(unknown)}, only {', '.join(map(str, possible))}"
                )
        kept = words(options.keep_classes or "")
        # Noise and overlap would mislead the network, whereas kept ground or buildings are context that it needs.
        self.hidden = [] if NO_DEFAULTS in kept else asprs.kept_codes(classes)
        self.kept = sorted({*self.hidden, *(int(word) for word in kept if word != NO_DEFAULTS)})
        self.writes_all = not only
        self.is_written = np.isin(np.arange(256), only or possible)
        self.targets = list(mapped.values())
        self.output_code = np.arange(256, dtype=np.uint8)
        self.output_code[list(mapped)] = self.targets
        self.names = list(names)
        self.model_code = np.arange(256, dtype=np.uint8)  # what a kept class stands for
        for target in self.targets:
            sources = [code for code in possible if self.output_code[code] == target]
            self.names[target] = " or ".join(names[code] for code in sources)
            if len(sources) == 1 and target not in self.hidden:
                self.model_code[target] = sources[0]

    @property
    def highest_code(self) -> int:
        return int(self.output_code[self.is_written].max())


def reference_table(rules: ClassRules) -> np.ndarray:
    """From each code of a reference to the output code that it is scored as, or 0.

    A reference may use the codes that the model was trained from, or those that the user maps its classes to.
    """
    table, classes = np.zeros(NO_LABEL + 1, np.uint8), rules.classes
    if not any(entry.source_codes for entry in classes):
        table[:256] = rules.output_code
    table[rules.targets] = rules.targets
    for entry in classes:
        table[entry.source_codes] = rules.output_code[entry.source_codes if entry.by_height else entry.code]
    return table
