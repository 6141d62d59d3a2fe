"""Seeded random graphs beside NumPy, at a small and a large size: random_formulas.py [COUNT]"""

import itertools
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from tables import summarise
from timing import seconds

import xruntime as xrt

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from random_graphs import Formula, NumPy, quietly


def in_numpy(formula: Formula, arrays: list[np.ndarray]) -> list[np.ndarray]:
    """A result that is a view, an input or another result is copied, since ours are arrays of their own."""
    seen = list(arrays)
    for x in map(np.asarray, formula(NumPy(), *arrays)):
        seen.append(x if x.flags.owndata and not any(x is other for other in seen) else x.copy())
    return seen[len(arrays) :]


def cases(count: int, elements: int) -> Iterator[tuple[int, Formula, list[np.ndarray]]]:
    for seed in range(count):
        formula = Formula(seed)
        arrays = max(itertools.islice(formula.stream(elements), 3), key=lambda call: min(x.size for x in call))
        yield seed, formula, [np.array(x, x.dtype.newbyteorder("="), order="C") for x in arrays]


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 300
    for elements in (1000, 1_000_000):
        # NumPy goes through them all first, since OpenBLAS's threads spin for a while after each product.
        theirs, leads = {}, {}
        for seed, formula, arrays in cases(count, elements):
            if formula.expected(arrays) is not None:
                with quietly():
                    theirs[seed] = seconds(partial(in_numpy, formula, arrays), 0.005)
        time.sleep(0.5)
        for seed, formula, arrays in cases(count, elements):
            if seed in theirs:
                ours = seconds(partial(xrt.Runtime(formula.subgraph()), *arrays), 0.005)
                lines = "; ".join(formula.lines)[:100]
                leads[f"seed {seed}, {ours * 1e6:.1f} us: `{lines}`"] = theirs[seed] / ours
        summarise(f"Random graphs of up to {elements:,} elements", leads, 3)


if __name__ == "__main__":
    main()
