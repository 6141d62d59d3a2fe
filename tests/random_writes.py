"""Random functions that read and write overlapping views, compared with NumPy.

`python tests/random_writes.py FIRST LAST` runs more seeds than the tests do.
"""

import random
import re
import sys

import numpy as np
from support import assert_equal, whole_numbers

import xruntime as xrt

# Views of a square array, by the shape that they have.
VIEWS = {
    "square": ["X", "X", "X.T", "X[::-1]", "X[:, ::-1]", "X[::-1].T"],
    "row": ["X[0]", "X[1]", "X[k]", "X[-1]", "X[:, 0]", "X[:, k]", "X[2, ::-1]", "X.T[1]", "X[1:][k]"],
    "band": ["X[1:]", "X[:-1]", "X.T[1:]", "X[:0:-1]"],
    "corner": ["X[:2, :2]", "X[1:3, 1:3]", "X[-2:, :2]", "X[1:][:2, 1:3]"],
}
EXPRESSIONS = ["A", "A", "A + B", "(A * B) % 7", "A - 1", "np.where(A > B, A, B)", "A.copy()", "np.roll(A, 1)"]
EXPRESSIONS += ["A + S.sum() % 5", "A * 0 + S[k, 1]", "np.cumsum(A, -1) % 7", "A - A.max(-1, keepdims=True)"]
BY_SHAPE = {
    "square": ["(A @ B) % 7", "A @ B", "A + R", "A[ids]", "np.maximum(A @ B + R, 0)"],
    "row": ["S.sum(0) % 7", "(A @ S) % 7", "S.max(1)", "A[ids]", "np.diagonal(S).copy()"],
    "band": ["A @ S", "np.lib.stride_tricks.sliding_window_view(S, 2, 0).sum(-1)"],
    "corner": ["A @ B"],
}
WRITES = ["T[...] = E", "T[...] = E", "T[...] = E", "T[...] += E", "T[...] = 3", "T[A > 1] = 2", "T[0] = +(E)[-1]"]
WRITES += ["np.add(A, B, out=T)", "np.copyto(T, E, where=A > B)", "T[[1, 0]] = (E)[:2]", "np.add.at(T, [0, 0], 1)"]


def random_function(seed):
    rng = random.Random(seed)
    kept = {"square": ["x", "y"], "row": [], "band": [], "corner": []}

    def view(shape):
        if shape != "square" and kept[shape] and rng.random() < 0.4:
            return rng.choice(kept[shape])
        return rng.choice(VIEWS[shape]).replace("X", rng.choice(kept["square"]))

    def filled(template, shape):
        expression = rng.choice(EXPRESSIONS + BY_SHAPE[shape])
        # Between vectors that cross, NumPy's own assignment reads elements that it has already replaced.
        template = template.replace("E", "+A" if (expression, shape) == ("A", "row") else expression)
        shapes = {"A": shape, "B": shape, "T": shape, "S": "square", "R": "row"}
        return re.sub(r"\b[ABTSR]\b", lambda letter: view(shapes[letter[0]]), template)

    lines = []
    for number in range(rng.randint(2, 10)):
        shape, kind = rng.choice(["square", "square", "row", "row", "band", "corner"]), rng.random()
        if kind < 0.6:
            lines.append(filled(rng.choice(WRITES), shape))
        else:
            lines.append(f"v{number} = {filled('T' if kind < 0.7 else 'E', shape)}")
            kept[shape].append(f"v{number}")
    results = [f"{name} + 0" for names in kept.values() for name in names if rng.random() < 0.3]
    results += [name for name in kept["square"][2:] if rng.random() < 0.5]
    source = "\n    ".join(["def function(x, y, ids, k):", *lines, f"return ({', '.join([*results, 'k'])},)"])
    scope = {"np": np}
    exec(source, scope)
    return scope["function"], source


def _arguments(n, variety):
    x, y = (whole_numbers((n, n), np.float64, seed) for seed in (n, n + 1))
    if variety == 1:
        x, y = np.asfortranarray(x), np.repeat(y, 2, 1)[:, ::2]
    return x, y, np.arange(n) * 5 % n, n % 2 + 1


def check_seed(seed, **options):
    function, source = random_function(seed)
    compiled = xrt.compile(function, strict=True, **options)
    for variety, n in enumerate([4, 9, 67]):
        ours, theirs = _arguments(n, variety), _arguments(n, variety)
        expected = function(*theirs)
        if not all(np.abs(array).max() < 2**50 for array in (*expected, *theirs)):
            return  # sums are no longer exact
        try:
            for pair in zip([*compiled(*ours), *ours], [*expected, *theirs], strict=True):
                assert_equal(*pair)
        except Exception as error:
            error.add_note(f"seed {seed}, size {n}, {options}:\n{source}")
            raise


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        check_seed(seed, fuse=seed % 5 > 0)
