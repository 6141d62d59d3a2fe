"""Times whole calls over a range of shapes."""

from __future__ import annotations

import statistics
import time
from collections.abc import Sequence

from xruntime.cli.display import show, show_table, with_progress
from xruntime.cli.failures import UsageError
from xruntime.cli.model import Model
from xruntime.cli.shapes import Shape
from xruntime.errors import Error
from xruntime.insight.text import counted, format_bytes, format_seconds

_FEWEST_CALLS = 3


def run_bench(model: Model, cases: list[list[Shape]], seconds: float) -> None:
    """If a case fails, those before it are still shown."""
    rows = []
    try:
        for shapes in with_progress(cases, "Timing"):
            label = " ".join(dict.fromkeys("x".join(map(str, shape)) or "()" for shape in shapes))
            try:
                rows.append((label, *_measure(model, shapes, seconds)))
            except Error as error:
                raise UsageError(f"at {label} (choose others with --shape): {error}") from None
    finally:
        if rows:
            show(f"{model.runtime.backend}, {counted(model.runtime.threads, 'thread')}\n")
            show_table(("input shapes", "first call", "median", "fastest", "calls", "arena"), rows, right=range(1, 6))


def _measure(model: Model, shapes: Sequence[Shape], seconds: float) -> list[str]:
    arrays = model.arrays(shapes)

    def timed_call() -> float:
        start = time.perf_counter()
        model.runtime(*arrays)
        return time.perf_counter() - start

    first, stop = timed_call(), time.perf_counter() + seconds
    times: list[float] = []
    while len(times) < _FEWEST_CALLS or time.perf_counter() < stop:
        times.append(timed_call())
    arena = model.runtime._report(tuple(arrays), {}).arena_bytes
    return [*map(format_seconds, (first, statistics.median(times), min(times))), str(len(times)), format_bytes(arena)]
