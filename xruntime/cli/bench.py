"""Times whole calls over a range of shapes."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

import numpy as np

from xruntime.cli.display import show, show_table, with_progress, working
from xruntime.cli.failures import UsageError
from xruntime.cli.model import Model
from xruntime.cli.peers import Call, load_peer
from xruntime.cli.shapes import Shape
from xruntime.errors import Error
from xruntime.graph.dtypes import NDArray
from xruntime.insight.text import counted, format_bytes, format_seconds

_FEWEST_CALLS = 3
_SPINNING = 0.1  # seconds for the idle threads of ONNX Runtime to stop, so that they do not slow the next case


def run_bench(model: Model, cases: list[list[Shape]], seconds: float, against: str | None) -> None:
    """If a case fails, those before it are still shown."""
    header = ["input shapes", "first call", "median", "fastest", "calls", "arena"]
    rows, peer = [], None
    if against:
        header += [f"{against} median", "speed-up"]
        with working(f"Loading {against}"):
            peer = load_peer(against, model.path, model.runtime.threads)
    try:
        for shapes in with_progress(cases, "Timing"):
            label = " ".join(dict.fromkeys("x".join(map(str, shape)) or "()" for shape in shapes))
            try:
                rows.append((label, *_measure(model, shapes, seconds, peer)))
            except Error as error:
                raise UsageError(f"at {label} (choose others with --shape): {error}") from None
    finally:
        if rows:
            show(f"{model.runtime.backend}, {counted(model.runtime.threads, 'thread')}\n")
            show_table(header, rows, right=range(1, len(header)))


def _measure(model: Model, shapes: Sequence[Shape], seconds: float, peer: Call | None) -> list[str]:
    arrays = model.arrays(shapes)
    first, *times = _times(model.runtime, arrays, seconds)
    median, arena = float(np.median(times)), model.runtime._report(tuple(arrays), {}).arena_bytes
    cells = [*map(format_seconds, (first, median, min(times))), str(len(times)), format_bytes(arena)]
    if peer:
        theirs = float(np.median(_times(peer, arrays, seconds)[1:]))
        cells += [format_seconds(theirs), f"{theirs / median:.2f}x"]
        time.sleep(min(seconds, _SPINNING))
    return cells


def _times(call: Callable[..., object], arrays: list[NDArray], seconds: float) -> list[float]:
    """Of a first call, and of those that fit in the seconds after it."""

    def timed_call() -> float:
        start = time.perf_counter()
        call(*arrays)
        return time.perf_counter() - start

    times, stop = [timed_call()], time.perf_counter() + seconds
    while len(times) <= _FEWEST_CALLS or time.perf_counter() < stop:
        times.append(timed_call())
    return times
