"""The time that each step took, as a table and as a Chrome trace."""

from __future__ import annotations

import json
import statistics
from collections import Counter
from dataclasses import dataclass
from typing import Any

from xruntime.insight.files import FilePath, write_text
from xruntime.insight.report import Report, StepReport
from xruntime.insight.text import aligned, counted, format_seconds, shortened

_MOST_OPS_LISTED = 4


@dataclass(frozen=True)
class StepTime:
    """The figures of one step."""

    number: int  # as `explain` counts
    kind: str
    ops: list[str]
    lines: list[str]  # the user's file:line, or ONNX node, of the ops
    seconds: float  # the median over the calls
    nbytes: int
    flops: int

    @property
    def gb_per_second(self) -> float:
        """The least memory traffic that the step could cause, over its time."""
        return self.nbytes / self.seconds / 1e9 if self.seconds else 0.0

    @property
    def gflop_per_second(self) -> float:
        """The step's floating-point operations, over its time."""
        return self.flops / self.seconds / 1e9 if self.seconds else 0.0


class Profile:
    """Prints as a table. `steps` holds the figures."""

    def __init__(self, report: Report, runs: list[list[float]]) -> None:
        self._report, self._runs = report, runs
        medians = map(statistics.median, zip(*runs, strict=True))
        self.steps = [_timed(step, seconds) for step, seconds in zip(report.steps, medians, strict=True)]

    @property
    def seconds(self) -> float:
        """The sum of the steps' times."""
        return sum(step.seconds for step in self.steps)

    def table(self, top: int | None = None) -> str:
        """Every step in order, or the `top` slowest."""
        shown = self.steps if top is None else sorted(self.steps, key=lambda step: -step.seconds)[:top]
        rows = [("step", "kind", "time", "share", "GB/s", "GFLOP/s", "ops", "where"), *map(self._row, shown)]
        by_kind: dict[str, float] = {}
        for step in self.steps:
            by_kind[step.kind] = by_kind.get(step.kind, 0) + step.seconds
        shares = [f"{kind} {self._share(by_kind[kind])}" for kind in sorted(by_kind, key=lambda kind: -by_kind[kind])]
        total = f"total {format_seconds(self.seconds)}, from medians of {counted(len(self._runs), 'call')}"
        heading = [self._report.headline, *filter(None, [self._report.note]), ""]
        return "\n".join([*heading, *aligned(rows, right=(0, 2, 3, 4, 5)), "", f"{total}: {', '.join(shares)}"])

    def chrome_trace(self) -> dict[str, Any]:
        """For Perfetto or chrome://tracing: every timed call, with its steps end to end."""
        events, now = [], 0.0
        for number, run in enumerate(self._runs, 1):
            events.append(_event(f"call {number}", "call", now, sum(run), {"backend": self._report.backend}))
            for step, seconds in zip(self._report.steps, run, strict=True):
                timed = _timed(step, seconds)
                details = {"ops": timed.ops, "where": timed.lines, "shape": list(step.shape)}
                rates = {"GB/s": timed.gb_per_second, "GFLOP/s": timed.gflop_per_second}
                name = f"{step.number} {step.kind} {step.source}".rstrip()
                events.append(_event(name, step.kind, now, seconds, details | rates))
                now += seconds
        return {"traceEvents": events}

    def save_chrome_trace(self, path: FilePath) -> None:
        """Writes `chrome_trace()` to a JSON file."""
        write_text(path, json.dumps(self.chrome_trace()))

    def __repr__(self) -> str:
        return self.table()

    def _share(self, seconds: float) -> str:
        return f"{seconds / (self.seconds or 1):.1%}"

    def _row(self, step: StepTime) -> tuple[str, ...]:
        names = [name if count == 1 else f"{name}*{count}" for name, count in Counter(step.ops).items()]
        more = len(names) - _MOST_OPS_LISTED
        return (
            str(step.number),
            step.kind,
            format_seconds(step.seconds),
            self._share(step.seconds),
            f"{step.gb_per_second:.1f}",
            f"{step.gflop_per_second:.1f}" if step.flops else "-",
            " ".join(names[:_MOST_OPS_LISTED]) + f" +{more}" * (more > 0),
            shortened(self._report.steps[step.number - 1].source, 60),
        )


def _timed(step: StepReport, seconds: float) -> StepTime:
    lines = list(dict.fromkeys(op.where for op in step.ops))
    return StepTime(step.number, step.kind, [op.name for op in step.ops], lines, seconds, step.nbytes, step.flops)


def _event(name: str, category: str, start: float, seconds: float, details: dict[str, Any]) -> dict[str, Any]:
    span = {"ph": "X", "pid": 0, "tid": 0, "ts": start * 1e6, "dur": seconds * 1e6}
    return {"name": name, "cat": category, **span, "args": details}
