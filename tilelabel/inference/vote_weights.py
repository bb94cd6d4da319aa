"""How much each vote on a point counts.

Where blocks overlap, each counts more towards its own centre: see `block_weights`.
With potential voting, a later crop counts more than an earlier one: see `crop_average`.

Three things are not decided here:

- Rotations and an ensemble's models have no weights. `voting.vote` sums them, and `pass_mean` only divides the sum.
- The width of the overlap is `blend` in the model's card.
- A dense block, which is subsampled, is not blended with its neighbours: see `_zone_votes` in `voting`.
"""

import numpy as np

CROP_SMOOTHING = 0.95  # the share of a point's probabilities that remains after one more crop


def pass_mean(sums: np.ndarray, passes: int) -> np.ndarray:
    """Turn (N, classes) sums over all models and rotations into their mean, in place, and return it."""
    if passes > 1:
        sums /= passes
    return sums


def block_weights(xy: np.ndarray, size: int, blend: int) -> np.ndarray:
    """The (N,) float32 weights of a block's votes on (N, 2) points, in mm from its south-west corner.

    Along each axis the weight is 0 at `blend` mm outside the square, 0.5 on its edge, and 1 at `blend` mm inside.
    The weights that all blocks give one point must sum to 1, since nothing normalises them later.
    Only points within `blend` of an edge are weighted: the others have one block.
    """
    # Half a millimetre makes the distance the same from both sides of an edge.
    distance_inside = np.minimum(xy + 0.5, size - 0.5 - xy)
    axis_weights = np.minimum(0.5 + distance_inside / (2 * blend), 1)
    return axis_weights.prod(axis=1).astype(np.float32)


def crop_average(running: np.ndarray, latest: np.ndarray) -> np.ndarray:
    """The exponential moving average of (N, classes) probabilities, after the `latest` crop."""
    return CROP_SMOOTHING * running + (1 - CROP_SMOOTHING) * latest
