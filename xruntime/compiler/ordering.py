"""Puts steps in the order in which they run."""

from __future__ import annotations

from xruntime.compiler.steps import Step
from xruntime.graph.order import depth_first
from xruntime.program.layout import Storage


def put_in_order(steps: list[Step], results: list[Storage]) -> list[Step]:
    """Depth first, the longest chain first, which keeps few buffers alive. `results` has checks before outputs."""
    if any(step.overwrites for step in steps):
        _hold_writes_back(steps)
    waited_for = {other for step in steps for other in step.after if other.level == step.level}
    # Several steps may write one storage, each after the one before. The last of them is entered last here.
    writers = sorted(steps, key=lambda step: step not in waited_for)
    last_writers = {storage: step for step in writers for storage in step.writes()}

    def needs(step: Step) -> list[Step]:
        read = [last_writers[storage] for storage in step.reads() if storage in last_writers]
        return step.after + sorted(read, key=lambda writer: -writer.level)

    return depth_first([last_writers[storage] for storage in results if storage in last_writers], needs)


def _hold_writes_back(steps: list[Step]) -> None:
    """A write in place waits for all steps of lower levels, among which are the readers of what it replaces."""
    earlier: list[Step] = []
    for step in sorted(steps, key=lambda step: (step.level, not step.overwrites)):
        if step.overwrites:
            step.after, earlier = step.after + earlier, []
        earlier.append(step)
