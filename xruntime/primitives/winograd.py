"""The weights of a 3 x 3 convolution in Winograd's form. `native/convolution/winograd.h` has the method."""

from __future__ import annotations

import functools

import numpy as np

from xruntime.graph.dtypes import NDArray

# With these and their negatives, the error is a third of that with the usual points 1 and 2.
POINTS = (0.625, 1.5)
_FEWEST_CHANNELS = 16
_COLUMNS_AT_ONCE = 768
_MOST_WEIGHTS = 9 * 256 * 256  # larger layers see small images, where weights of four times the size cost more


def suits(inputs: object, outputs: object) -> bool:
    """Whether a layer with these counts of channels gains. They may be the keys of symbolic sizes."""
    if not (isinstance(inputs, int) and isinstance(outputs, int)):
        return False
    return min(inputs, outputs) >= _FEWEST_CHANNELS and 9 * inputs * outputs <= _MOST_WEIGHTS


@functools.cache
def _transform() -> NDArray:
    points = np.array([0, *[sign * point for point in POINTS for sign in (1, -1)]])
    scales = [np.prod(point - points[points != point]) for point in points]
    side = np.vstack([np.vander(points, 3, increasing=True) / np.array(scales)[:, None], [0, 0, 1]])
    return np.kron(side, side)


def transformed(weights: NDArray) -> NDArray | None:
    """(1, 9 * inputs, outputs) as (36, inputs, outputs), or None if the direct sum should be kept."""
    taps = weights.reshape(9, -1, weights.shape[-1])
    # A masked kernel promises that some pixels have no effect, but the transform would let their rounding in.
    if not taps.any(1).all():
        return None
    both_sides, columns = _transform(), taps.reshape(9, -1)
    result = np.empty((36, columns.shape[1]), weights.dtype)
    with np.errstate(all="ignore"):
        # Small matmuls stay in cache, and do not wake the threads of NumPy's BLAS, which would then spin beside ours.
        for start in range(0, columns.shape[1], _COLUMNS_AT_ONCE):
            block = np.s_[:, start : start + _COLUMNS_AT_ONCE]
            result[block] = both_sides @ columns[block].astype(np.float64)
    return result.reshape(36, *taps.shape[1:])
