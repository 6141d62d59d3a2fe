"""What the installed NumPy does, where its releases differ. Each answer is found by asking it."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np


def _accepts(call: Callable[[Any], Any]) -> bool:
    try:
        call(np.zeros(1, np.uint8))
    except (OverflowError, TypeError, ValueError):
        return False
    return True


# Whether a Python int that does not fit the other operands' dtype wraps around. If not, it is an OverflowError.
WHERE_WRAPS = _accepts(lambda x: np.where(True, x, -1))
CHOOSE_WRAPS = _accepts(lambda x: np.choose(0, [x, -1]))
SELECT_WRAPS = _accepts(lambda x: np.select([np.True_], [x], -1))
CONCATENATE_WRAPS = _accepts(lambda x: np.concatenate([x, -1], axis=None))

# Whether these methods of a ufunc promote a Python number as a call does. If not, it is an int64 or a float64.
OUTER_IS_WEAK = np.add.outer(np.zeros(0, np.uint8), 1).dtype == np.uint8
AT_IS_WEAK = not _accepts(lambda x: np.add.at(x, 0, -1))

DIGITIZE_TAKES_NAN_BINS = _accepts(lambda x: np.digitize(x, [0, 1, np.nan]))
# If not, the differences of narrow integers wrap around.
UNWRAP_PROMOTES_FIRST = bool(np.unwrap(np.array([1, 0], np.uint8), period=100.0)[1] == 0)
HALF_NEXTAFTER_TAKES_SECOND_ZERO = bool(np.signbit(np.nextafter(np.float16(0), np.float16(-0.0))))

with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
    ELEMENT_TAKES_AN_ARRAY = _accepts(lambda x: x.__setitem__(0, x))  # of one element
    LINSPACE_REPEATS_INFINITY = bool(np.isinf(np.linspace(np.inf, np.inf, 2)[0]))
    # If not, integer coordinates are rounded to float64 before they are subtracted.
    GRADIENT_SUBTRACTS_INTEGERS = bool(np.gradient([0, 1], [2**60, 2**60 + 1])[0] == 1)
