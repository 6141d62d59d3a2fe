"""Looking into a graph that runs in parts. Only a run tells which parts those are, and what their sizes are."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xruntime.backends.plan import Plan
from xruntime.graph.dtypes import NDArray
from xruntime.graph.node import Node
from xruntime.insight import current_visitor
from xruntime.insight.report import Buffer, Named, Op, Report, StepReport
from xruntime.insight.text import counted, printable

Describe = Callable[[Any, Plan, list[int], list[NDArray | None]], Report]


@dataclass
class _Visit:
    """A plan or a task, as it was when it first ran."""

    report: Report | None
    steps: list[StepReport]
    within: str
    times: int = 0


class Visitor:
    """While it is current, parts and tasks run through it."""

    def __init__(self, describe: Describe) -> None:
        self._describe = describe
        self._visits: dict[Hashable, _Visit] = {}
        self._seconds: dict[StepReport, float] = {}
        self._within = ""
        self._results: list[NDArray] = []

    def follow(self, engine: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[StepReport, float]:
        """Makes one call, and returns the seconds that each step took in all."""
        self._seconds = {}
        for visit in self._visits.values():
            visit.times = 0
        token = current_visitor.set(self)
        try:
            results = self.call(engine, args, kwargs)
        finally:
            current_visitor.reset(token)
        self._results = list(results) if isinstance(results, tuple) else [results]
        return self._seconds

    def call(self, engine: Any, args: Sequence[Any], kwargs: dict[str, Any] | None = None) -> Any:
        args, kwargs = tuple(args), kwargs or {}
        start = time.perf_counter()
        plan, registers, seconds = engine._inspect(args, kwargs, True)
        seconds = [time.perf_counter() - start] if plan.interpreter else seconds
        if plan not in self._visits:
            report = self._describe(engine, plan, registers, engine._preview(args, kwargs)[2])
            self._visits[plan] = _Visit(report, report.steps, self._within)
        self._count(self._visits[plan], seconds)
        return engine(*args, **kwargs)

    def task(self, task: Callable[..., list[NDArray]], node: Node, operands: list[NDArray]) -> list[NDArray]:
        op = Op(printable(node.name), printable(node.where), [])
        step = StepReport(0, "loop" if node.bodies or hasattr(task, "body") else "numpy", (), "", [op], [], [], 0)
        visit = self._visits.setdefault(task, _Visit(None, [step], self._within))
        outer, self._within, start = self._within, f"{op.name} at {op.where}", time.perf_counter()
        answers = task(*operands)
        self._within = outer
        self._count(visit, [time.perf_counter() - start if step.kind == "numpy" else 0.0])  # a body has its own steps
        op.results = [Named("", array.dtype, array.shape) for array in answers]
        return answers

    def report(self, output_names: Sequence[str]) -> Report:
        """The steps of all the parts, in the order in which they first ran."""
        reports = [visit.report for visit in self._visits.values() if visit.report]
        steps: list[StepReport] = []
        latest = {buffer.name: buffer for buffer in reports[0].inputs}
        for visit in self._visits.values():
            for step in visit.steps:
                steps.append(step)
                step.number = len(steps)
                step.within = visit.within and f"{visit.within}, {counted(visit.times, 'time')}"
                step.externals = [x.name for x in visit.report.inputs + visit.report.outputs] if visit.report else []
                step.reads = [latest.get(x.name, x) if x.kind == "input" else x for x in step.reads]
                for buffer in step.reads:
                    buffer.readers += [step] * (step not in buffer.readers)
            for buffer in visit.report.outputs if visit.report else ():
                buffer.kind, latest[buffer.name] = "carried", buffer
        outputs = []
        for name, array in zip(map(printable, output_names), map(np.asarray, self._results), strict=True):
            outputs.append(
                latest[name] if name in latest and latest[name].writers else Buffer(name, array.dtype, array.shape, "")
            )
            outputs[-1].kind = "output"
        return replace(
            reports[0],
            outputs=outputs,
            arena=[buffer for report in reports for buffer in report.arena],
            arena_bytes=sum(report.arena_bytes for report in reports),
            steps=steps,
            static_ops=sum(report.static_ops for report in reports),
        )

    def _count(self, visit: _Visit, seconds: Sequence[float]) -> None:
        visit.times += 1
        for step, spent in zip(visit.steps, seconds, strict=True):
            self._seconds[step] = self._seconds.get(step, 0.0) + spent
