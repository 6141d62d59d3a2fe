"""Seeded random graphs beside NumPy, at a small and a large size: random_formulas.py [COUNT]"""

import itertools
import sys
from functools import partial
from pathlib import Path

import numpy as np
from timing import seconds, summarise

import xruntime as xrt

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from random_graphs import Formula, NumPy, quietly


def in_numpy(formula: Formula, arrays: list[np.ndarray]) -> list[np.ndarray]:
    """A result that is a view is copied, since ours are arrays of their own."""
    results = map(np.asarray, formula(NumPy(), *arrays))
    return [x if x.flags.owndata and not any(x is a for a in arrays) else x.copy() for x in results]


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 300
    for elements in (1000, 1_000_000):
        leads = {}
        for seed in range(count):
            formula = Formula(seed)
            arrays = max(itertools.islice(formula.stream(elements), 3), key=lambda call: min(x.size for x in call))
            arrays = [np.array(x, x.dtype.newbyteorder("="), order="C") for x in arrays]
            if formula.expected(arrays) is not None:
                with quietly():
                    theirs = seconds(partial(in_numpy, formula, arrays), 0.005)
                ours = seconds(partial(xrt.Runtime(formula.subgraph()), *arrays), 0.005)
                lines = "; ".join(formula.lines)[:100]
                leads[f"seed {seed}, {ours * 1e6:.1f} us, {[x.shape for x in arrays]}: {lines}"] = theirs / ours
        summarise(f"Random graphs of up to {elements} elements", leads)


if __name__ == "__main__":
    main()
