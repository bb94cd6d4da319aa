"""Colour and intensity, for the models that read them.

They travel with a point's return numbers as one integer, its readings: returns in the lowest byte, and a channel in
each byte above.
"""

import numpy as np

from api_schemas.model_card import Preprocessing
from api_schemas.options import Attribute
from tilelabel.runtime.kernel import kernel

_PER_STEP = 4 / 255  # channels reach the network as -2 to 2


def as_channels(values: dict[Attribute, np.ndarray], count: int, settings: Preprocessing) -> np.ndarray:
    """From a file's (channels, N) values to (N, settings.channels) uint8."""
    scaled = [np.empty((0, count))]
    if "colour" in settings.attributes:
        # Writers disagree on the range. A 16-bit colour is never dark enough to pass for an 8-bit one, except black.
        colour = values["colour"]
        brightest, is_fraction = colour.max(0), colour.dtype.kind == "f"
        scaled.append(colour * np.select([brightest > 255, is_fraction & (brightest <= 1)], [1 / 257, 255], 1))
    if "intensity" in settings.attributes:
        scaled.append(np.interp(values["intensity"], settings.intensity_range, (0, 255)))
    return np.nan_to_num(np.concatenate(scaled).T).clip(0, 255).round().astype(np.uint8)


def pack_readings(returns: np.ndarray, channels: np.ndarray) -> np.ndarray:
    if not channels.shape[1]:
        return returns
    readings = returns.astype(np.int64)
    for index, channel in enumerate(channels.T, 1):
        readings |= channel.astype(np.int64) << 8 * index
    return readings


@kernel
def mean_channels(readings: np.ndarray, groups: np.ndarray, group_count: int, channels: int) -> np.ndarray:
    """(group_count, channels) features. Sums of integers do not depend on the points' order."""
    sums = np.zeros((group_count, channels + 1), np.int64)
    for point in range(len(readings)):
        for channel in range(channels):
            sums[groups[point], channel] += readings[point] >> 8 * (channel + 1) & 255
        sums[groups[point], channels] += 1
    return (sums[:, :channels] / sums[:, channels:] * _PER_STEP - 2).astype(np.float32)
