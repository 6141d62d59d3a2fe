"""Each op alone beside NumPy: sweep.py [elementwise | reductions | transposes | products] ..."""

import argparse
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from tables import summarise, table
from timing import seconds

import xruntime as xrt
from xruntime.graph.dtypes import DTYPES
from xruntime.graph.registry import OPS

RNG = np.random.default_rng(0)
REDUCTIONS = "sum prod mean var std min max argmin argmax any all count_nonzero cumsum cumprod nansum nanmean nanmax"


def sample(shape: Any, dtype: Any, low: float = 0.1) -> np.ndarray:
    if np.dtype(dtype).kind == "f":
        return RNG.uniform(low, low + 0.8, shape).astype(dtype)
    return RNG.integers(0 if dtype == np.bool_ else 1, 2 if dtype == np.bool_ else 8, shape, dtype)


def lead(function: Callable[..., Any], arrays: list[np.ndarray], budget: float = 0.004) -> float:
    g = xrt.Subgraph()
    g.mark_output(function(*[g.input(f"x{i}", [None] * x.ndim, x.dtype) for i, x in enumerate(arrays)]))
    return seconds(partial(function, *arrays), budget) / seconds(partial(xrt.Runtime(g), *arrays), budget)


def elementwise(options: argparse.Namespace) -> None:
    ufuncs = {getattr(np, name, None) for name in options.ops or OPS}
    ufuncs = {f for f in ufuncs if isinstance(f, np.ufunc) and f.nout == 1 and f.signature is None}
    for count in options.sizes:
        leads = {}
        for dtype in DTYPES:
            wide = [sample(2 * count, dtype) for _ in range(2)]
            rows = int(count**0.5)
            layouts = {
                "contiguous": [x[:count] for x in wide],
                "strided": [x[::2] for x in wide],
                "broadcast": [wide[0][: rows * rows].reshape(rows, rows), wide[1][:rows]],
            }
            for ufunc, (layout, arrays) in itertools.product(ufuncs, layouts.items()):
                if not any(loop.startswith(dtype.char * ufunc.nin + "-") for loop in ufunc.types):
                    continue
                if layout != "broadcast" or ufunc.nin == 2:
                    operands = [x + dtype.type(1) for x in arrays] if ufunc is np.arccosh else arrays
                    leads[f"{ufunc.__name__} {dtype} {layout}"] = lead(ufunc, operands[: ufunc.nin])
        summarise(f"Elementwise ops on {count:,} elements", leads, options.worst)


def reductions(options: argparse.Namespace) -> None:
    for shape in [(4, 5, 6), (40, 50, 60), (200, 250, 200), (1_000_000, 2, 3)]:
        leads = {}
        for dtype in (np.float32, np.float64, np.int32, np.uint8, np.bool_):
            x = sample(shape, dtype, 0.6)
            for name, axis in itertools.product(options.ops or REDUCTIONS.split(), (0, 1, 2, None)):
                # These stop at the first element that decides them, so give them none.
                decided_late = {"any": np.zeros_like(x), "all": np.ones_like(x)}.get(name, x)
                leads[f"{name} {x.dtype} axis={axis}"] = lead(partial(getattr(np, name), axis=axis), [decided_late])
        summarise(f"Reductions of {shape}", leads, options.worst)


def transposes(_: argparse.Namespace) -> None:
    rows = []
    for dtype, side in itertools.product((np.uint8, np.uint16, np.float32, np.float64), (3000, 4096, 5001)):
        x = sample((side, side), dtype)
        copy, transpose = xrt.compile(lambda x: x.copy(), strict=True), xrt.compile(lambda x: x.T.copy(), strict=True)
        ours, plain = seconds(partial(transpose, x), 0.2), seconds(partial(copy, x), 0.2)
        memcpy = seconds(partial(np.copyto, np.zeros_like(x), x), 0.2)
        rows.append((f"{x.dtype}, {side} x {side}", f"{plain / ours:.0%}", f"{memcpy / ours:.0%}"))
    table(["Transpose", "Of the speed of our copy", "Of the speed of `np.copyto`"], rows)


def products(_: argparse.Namespace) -> None:
    shapes = [(512,) * 3, (1024,) * 3, (2000,) * 3, (4096, 384, 1536), (1, 2048, 2048), (3, 768, 3072), (9999, 3, 3)]
    rows = []
    for dtype, (m, k, n) in itertools.product((np.float32, np.float64), shapes):
        a, b = sample((m, k), dtype), sample((k, n), dtype)
        ours = seconds(partial(xrt.compile(np.matmul, strict=True), a, b), 0.4)
        theirs = seconds(partial(np.matmul, a, b), 0.4)
        seconds(lambda: None, 0.3)  # OpenBLAS's threads spin for a while
        rows.append((f"{a.dtype}, {m} x {k} x {n}", 2e-9 * m * k * n / ours, f"{theirs / ours:.2f}x"))
    table(["Matrix product", "GFLOP/s", "Lead over OpenBLAS"], rows)


def main() -> None:
    suites = {suite.__name__: suite for suite in (elementwise, reductions, transposes, products)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(suites))
    parser.add_argument("--ops", nargs="*")
    parser.add_argument("--sizes", nargs="*", type=int, default=[100, 100_000, 10_000_000])
    parser.add_argument("--worst", type=int, default=5)
    options = parser.parse_args()
    with np.errstate(all="ignore"):
        for name in options.suites:
            suites[name](options)


if __name__ == "__main__":
    main()
