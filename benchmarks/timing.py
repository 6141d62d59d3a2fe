"""Timing shared by the benchmarks."""

import math
import time
from collections.abc import Callable, Iterable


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


def geomean(ratios: Iterable[float]) -> float:
    logs = [math.log(ratio) for ratio in ratios]
    return math.exp(sum(logs) / len(logs))


def summarise(title: str, leads: dict[str, float], worst: int = 10) -> None:
    behind = sum(lead < 0.9 for lead in leads.values())
    print(f"{title}: {len(leads)} cases, geomean {geomean(leads.values()):.2f}x, {behind} under 0.9x. The worst:")
    for name in sorted(leads, key=leads.__getitem__)[:worst]:
        print(f"  {leads[name]:6.2f}x  {name}")
