"""Decides which call is meant, and plans or times it."""

from __future__ import annotations

import operator
import time
from typing import Any, Protocol

from xruntime._native import plan_bands, thread_limit
from xruntime.backends.plan import Plan
from xruntime.errors import ShapeError, StateError
from xruntime.graph.dtypes import NDArray
from xruntime.graph.node import Slot
from xruntime.insight.reading import read_plan
from xruntime.insight.report import Report
from xruntime.insight.samples import open_axes, sample_array, sample_shapes
from xruntime.insight.tilings import plan_tilings
from xruntime.insight.visits import Visitor


class Inspectable(Protocol):
    """What is needed here of a runtime or a compiled function. A plan comes with its registers for one call."""

    _backend: str
    _threads: int
    _nan_check: bool

    def _inspect(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], run: bool
    ) -> tuple[Plan, list[int], list[float]]: ...
    def _preview(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Plan, list[int], list[NDArray | None]]: ...
    def _stepwise(self) -> tuple[Plan, list[int]] | None: ...
    def _latest(self) -> tuple[Plan, list[int]] | None: ...
    def _declared_inputs(self) -> list[Slot] | None: ...


def planned_call(engine: Inspectable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Report:
    report = _first_part(engine, args, kwargs)
    return _visited(engine, *_with_samples(engine, args, kwargs), 0)[0] if report.is_partial else report


def _first_part(engine: Inspectable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Report:
    if args or kwargs:
        return _report(engine, *engine._preview(args, kwargs))
    if planned := engine._stepwise():
        return _report(
            engine, *planned, None, "The shapes are those of reshape_runtime; pass arrays to see another call."
        )
    if planned := engine._latest():
        return _report(engine, *planned, None, "The shapes are those of the latest call.")
    inputs = engine._declared_inputs()
    if inputs is None:
        try:
            return _report(engine, *engine._preview((), {}))
        except TypeError as error:
            raise StateError(f"there is no recent call to look into, so pass the arguments of one: {error}") from None
    arrays = tuple(map(sample_array, inputs, sample_shapes(inputs, open_axes(inputs), {}, ())))
    try:
        plan, registers, _ = engine._inspect(arrays, {}, False)
    except ShapeError as error:
        raise ShapeError(f"sample sizes do not suit this graph, so pass the arrays of a call: {error}") from None
    return _report(engine, plan, registers, None, "The open sizes are samples, since no arrays were given.")


def timed_calls(
    engine: Inspectable, args: tuple[Any, ...], kwargs: dict[str, Any], repeat: int
) -> tuple[Report, list[list[float]]]:
    """The report, and for each call, the seconds that each step took."""
    check_repeat(repeat)
    args, kwargs, note = _with_samples(engine, args, kwargs)
    plan, registers, _ = engine._inspect(args, kwargs, True)
    if plan.is_partial:
        return _visited(engine, args, kwargs, note, repeat)
    runs = []
    for _ in range(repeat):
        start = time.perf_counter()
        ran, _, seconds = engine._inspect(args, kwargs, True)
        runs.append([time.perf_counter() - start] if plan.interpreter else seconds)
        if len(ran.steps) != len(plan.steps):
            raise StateError("the plan changed from one call to the next while it was being profiled")
    return _report(engine, plan, registers, engine._preview(args, kwargs)[2], note), runs


def _with_samples(
    engine: Inspectable, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any], str]:
    """The arguments for a run, and a note on where they came from."""
    if args or kwargs or not (inputs := engine._declared_inputs()):
        return args, kwargs, ""
    shapes = [buffer.shape for buffer in _first_part(engine, (), {}).inputs]
    note = f"The data are sample inputs, of shapes {', '.join(map(str, shapes))}, since no arrays were given."
    return tuple(map(sample_array, inputs, shapes)), {}, note


def _visited(
    engine: Any, args: tuple[Any, ...], kwargs: dict[str, Any], note: str, repeat: int
) -> tuple[Report, list[list[float]]]:
    """`timed_calls` for a graph that runs in parts. With a `repeat` of 0 it still makes one call."""
    kwargs = {name: array for name, array in kwargs.items() if name != "out" or name in engine.input_names}
    visitor = Visitor(_report)
    runs = [visitor.follow(engine, args, kwargs) for _ in range(repeat + 1)][1:]
    report = visitor.report(engine.output_names)
    report.note = f"{note} {report.note} The data decide what runs, so these are the steps of this call.".lstrip()
    return report, [[run.get(step, 0.0) for step in report.steps] for run in runs]


def check_repeat(repeat: int) -> None:
    if operator.index(repeat) < 1:
        raise ValueError(f"repeat must be at least 1, not {repeat}")


def _report(
    engine: Inspectable, plan: Plan, registers: list[int], arrays: list[NDArray | None] | None, note: str = ""
) -> Report:
    if engine._nan_check:
        note = f"{note} nan_check is on, which adds steps and stops fusions.".lstrip()
    threads = min(engine._threads, thread_limit())
    tilings = plan_tilings(plan, registers, arrays, threads)
    report = read_plan(plan, registers, tilings, engine._backend, engine._threads, note)
    report.is_partial = plan.is_partial
    for first, count, bands in plan_bands(plan.program, registers, threads, None):
        for step in report.steps[first : first + count]:
            step.bands = f"steps {first + 1} to {first + count} run together, in {bands:,} bands of rows"
    return report
