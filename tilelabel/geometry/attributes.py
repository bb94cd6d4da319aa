"""Colour and intensity, for the models that read them.

They travel with a point's return numbers as one integer, its readings: returns in the lowest byte, and a channel in
each byte above.
"""

import numpy as np

from api_schemas.model_card import Preprocessing
from api_schemas.options import Attribute
from tilelabel.runtime.kernel import kernel

_BYTE_MAX = 255
_BITS_PER_CHANNEL = 8
_BYTE_PER_16_BITS = 1 / 257  # 65,535 becomes 255
_FEATURE_LIMIT = 2  # channels reach the network as -2 to 2
_FEATURE_PER_STEP = 2 * _FEATURE_LIMIT / _BYTE_MAX


def as_channels(values: dict[Attribute, np.ndarray], count: int, settings: Preprocessing) -> np.ndarray:
    """From a file's (channels, N) values to (N, settings.channels) uint8."""
    scaled = [np.empty((0, count))]
    if "colour" in settings.attributes:
        scaled.append(_colour_as_bytes(values["colour"]))
    if "intensity" in settings.attributes:
        scaled.append(np.interp(values["intensity"], settings.intensity_range, (0, _BYTE_MAX)))
    channels = np.nan_to_num(np.concatenate(scaled).T)
    return channels.clip(0, _BYTE_MAX).round().astype(np.uint8)


def _colour_as_bytes(colour: np.ndarray) -> np.ndarray:
    """(3, N) colours from 0 to 255. Files hold them as 8 bits, 16 bits or fractions, without saying which."""
    brightest = colour.max(axis=0)
    # A 16-bit colour is never dark enough to pass for an 8-bit one, except black.
    is_16_bit = brightest > _BYTE_MAX
    is_fraction = (colour.dtype.kind == "f") & (brightest <= 1)
    return colour * np.select([is_16_bit, is_fraction], [_BYTE_PER_16_BITS, _BYTE_MAX], default=1)


def pack_readings(returns: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """(N,) readings from (N,) return bytes and (N, channels) uint8. They are int64, or uint8 without channels."""
    if not channels.shape[1]:
        return returns
    readings = returns.astype(np.int64)
    for byte, channel in enumerate(channels.T, start=1):
        readings |= channel.astype(np.int64) << (_BITS_PER_CHANNEL * byte)
    return readings


@kernel
def mean_channels(readings: np.ndarray, groups: np.ndarray, group_count: int, channels: int) -> np.ndarray:
    """(group_count, channels) features: the mean of each channel over the points of each group, such as a voxel."""
    # Sums of integers do not depend on the points' order.
    sums = np.zeros((group_count, channels), np.int64)
    counts = np.zeros((group_count, 1), np.int64)
    for point in range(len(readings)):
        group = groups[point]
        for channel in range(channels):
            sums[group, channel] += (readings[point] >> (_BITS_PER_CHANNEL * (channel + 1))) & _BYTE_MAX
        counts[group, 0] += 1
    return (sums / counts * _FEATURE_PER_STEP - _FEATURE_LIMIT).astype(np.float32)
