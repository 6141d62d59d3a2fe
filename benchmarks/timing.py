"""Timing shared by the benchmarks."""

import time
from collections.abc import Callable


def seconds(call: Callable[[], object], budget: float = 0.05) -> float:
    """The median time of a call, over batches that fill the budget."""
    call()
    start = time.perf_counter()
    call()
    repeats = max(1, int(budget / 10 / (time.perf_counter() - start)))
    batches: list[float] = []
    stop = time.perf_counter() + budget
    while len(batches) < 3 or time.perf_counter() < stop:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        batches.append((time.perf_counter() - start) / repeats)
    return sorted(batches)[len(batches) // 2]
