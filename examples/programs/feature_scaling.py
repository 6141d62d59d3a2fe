"""Standardising the columns of a table that has gaps and outliers."""

import numpy as np

import xruntime as xrt


@xrt.compile
def standardise(table, limit=3.0):
    table = np.asarray(table)
    filled = np.where(np.isnan(table), np.nanmean(table, axis=0), table)
    scale = filled.std(axis=0)
    scale[scale == 0] = 1
    return np.clip((filled - filled.mean(axis=0)) / scale, -limit, limit)


def make_arguments(rng, n):
    table = rng.normal(5, 2, (n, 32))
    table[1:][rng.random((n - 1, 32)) < 0.05] = np.nan
    return (table,)


if __name__ == "__main__":
    scaled = standardise(*make_arguments(np.random.default_rng(0), 1000))
    print("means", scaled.mean(axis=0)[:4].round(2), "deviations", scaled.std(axis=0)[:4].round(2))
