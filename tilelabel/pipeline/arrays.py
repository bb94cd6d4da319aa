"""The result of labelling points that are in memory."""

from dataclasses import dataclass, field

import numpy as np

from api_schemas.report import Report


@dataclass
class Labelled:
    """One value for each point, in the order given. What no option asked for is None."""

    report: Report
    classes: np.ndarray = field(repr=False)  # uint8
    confidence: np.ndarray | None = field(repr=False)  # float32, from 0 to 1
    height_above_ground: np.ndarray | None = field(repr=False)  # float32, in the unit of Z
