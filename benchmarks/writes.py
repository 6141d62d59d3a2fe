"""Writes in place and sliding windows under `xrt.compile`, beside NumPy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from tables import table
from timing import seconds

import xruntime as xrt


def one_row(buffer, x, i):
    buffer[i] = x


def append_to_cache(cache, key, position):
    cache[:, position] = key


def recurrence(x):
    y = np.empty_like(x)
    y[0] = x[0]
    for i in range(1, len(x)):
        y[i] = x[i] + 0.5 * y[i - 1]
    return y


def decay(weights, gradient):
    weights -= 0.01 * (gradient + 0.1 * weights)


def clear_outliers(x, noise):
    x[np.abs(noise) > 1] = 0


def moving_average(x, width):
    return sliding_window_view(x, width).mean(-1)


def max_pool(x):
    return sliding_window_view(x, (3, 3), (1, 2)).max((-2, -1))


def filtered(x, taps):
    return np.convolve(x, taps, "same")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


CASES = {
    "A row of 400 KB in 100 MB": (one_row, normal(250, 100_000), normal(100_000), 7),
    "A row of 4 KB in 100 MB": (one_row, normal(25_000, 1000), normal(1000), 7),
    "A token in a cache of 4 MB": (append_to_cache, normal(8, 2048, 64), normal(8, 64), 7),
    "A recurrence over 800 rows of 1,000": (recurrence, normal(800, 1000)),
    "An update of a million weights": (decay, normal(10**6), normal(10**6)),
    "A masked write to a third of a million": (clear_outliers, normal(10**6), normal(10**6)),
    "A moving average of 100,000, 8 wide": (moving_average, normal(100_000), 8),
    "The same, 2,048 wide": (moving_average, normal(100_000), 2048),
    "A 3 x 3 maximum over 16 x 112 x 112": (max_pool, normal(16, 112, 112)),
    "A filter of 9 taps on 100,000": (filtered, normal(100_000), normal(9)),
    "The same with 101 taps": (filtered, normal(100_000), normal(101)),
}


def rows():
    for name, (function, *arguments) in CASES.items():
        compiled = xrt.compile(function)
        ours, numpy = (seconds(lambda f=f, given=arguments: f(*given), 0.2) for f in (compiled, function))
        yield name, ours * 1e6, f"{numpy / ours:.2f}x"


if __name__ == "__main__":
    table(["Case", "Time, us", "Lead over NumPy"], rows())
