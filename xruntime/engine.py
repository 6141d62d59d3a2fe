"""What runtimes and compiled functions share: their options, and the making of a variant."""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from xruntime import _native
from xruntime.backends import PRECISIONS, backends
from xruntime.backends.plan import Plan
from xruntime.collector import collector_paused
from xruntime.errors import StateError, UnsupportedError
from xruntime.graph.definition import Replay
from xruntime.graph.weight import Weight
from xruntime.insight.methods import Insight
from xruntime.machine import default_threads
from xruntime.nan_check import run_with_nan_checks
from xruntime.thread_limits import register_with_threadpoolctl

ArgumentGuard = tuple[str, int, Any]  # an op, a register and a payload; see native/python/argument_guards.h
_BYTES_PER_PLAN, BYTES_PER_TENSOR = 16_000, 1_500  # roughly

register_with_threadpoolctl()


class Variant(_native.Variant):
    """A plan with its guards, and what the native cache needs to know in order to evict it."""

    plan: Plan
    nbytes = 0  # of memory that it does not share with an earlier variant
    is_dead: Callable[[], bool] | None = None  # whether no call can use it again; None if that never happens


class EngineBase(Insight):
    """The Python half of a native engine: its options, and planning when no cached variant fits."""

    _stores_plans = False

    def _configure(
        self, backend: str | None, threads: int | None, fuse: bool, nan_check: bool, precision: str | None
    ) -> None:
        usable = backends()
        if backend is not None and backend not in usable:
            raise UnsupportedError(f"backend {backend!r} is not usable on this CPU; choose from {usable}")
        if threads is not None and operator.index(threads) < 1:
            raise ValueError(f"threads must be at least 1, not {threads}")
        if precision is not None and precision not in PRECISIONS:
            raise ValueError(f"precision must be None or one of {PRECISIONS}, not {precision!r}")
        self._asked = {"backend": backend, "threads": threads, "fuse": fuse, "precision": precision}
        self._precision = precision
        self._backend = backend or usable[0]
        self._threads = min(operator.index(threads), 1 << 16) if threads else default_threads()
        self._nan_check = bool(nan_check)
        self._counted_weights: weakref.WeakSet[Weight] = weakref.WeakSet()

    @property
    def backend(self) -> str:
        """The name of the backend in use."""
        return self._backend

    @property
    def threads(self) -> int:
        """The most threads that a call uses."""
        return self._threads

    @property
    def precision(self) -> str | None:
        """The `precision` that was asked for, if any."""
        return self._precision

    @property
    def nan_check(self) -> bool:
        """Whether a NaN in an input or in any op's result raises `NaNError`."""
        return self._nan_check

    @nan_check.setter
    def nan_check(self, enabled: bool) -> None:
        if bool(enabled) == self._nan_check:
            return
        self._nan_check = bool(enabled)  # first, so that no other thread makes a variant of the old kind
        try:
            self._forget_variants()
        except StateError:
            self._nan_check = not enabled
            raise

    def _options(self) -> dict[str, Any]:
        """As they were given, so that another machine may choose its own defaults."""
        return {**self._asked, "nan_check": self._nan_check}

    def _variant(
        self,
        replay: Replay,
        guards: Sequence[ArgumentGuard] = (),
        result: str | Callable[..., Any] = "tuple",
        *,
        nan_check: bool = True,
    ) -> Variant:
        with collector_paused():
            self._run(replay, nan_check)
            return self._compiled(replay, guards, result)

    def _run(self, replay: Replay, nan_check: bool = True) -> None:
        if nan_check and self._nan_check:
            run_with_nan_checks(replay)
        else:
            replay.run()

    def _compiled(self, replay: Replay, guards: Sequence[ArgumentGuard], result: str | Callable[..., Any]) -> Variant:
        from xruntime.backends.planning import make_plan

        plan = make_plan(self._backend, replay, fuse=bool(self._asked["fuse"]), precision=self._precision)
        return self._variant_of_plan(plan, guards, result)

    def _variant_of_plan(
        self, plan: Plan, guards: Sequence[ArgumentGuard], result: str | Callable[..., Any]
    ) -> Variant:
        if not self._stores_plans:
            plan.record = None
        weak = [slot.weak for slot in plan.definition.inputs]
        variant = Variant(plan.program, plan, plan.interpreter, plan.dtypes, weak, guards, result)
        variant.plan, variant.extends = plan, plan.extends
        variant.nbytes = _BYTES_PER_PLAN + BYTES_PER_TENSOR * len(plan.tensors) + self._new_weight_bytes(plan)
        return variant

    def _new_weight_bytes(self, plan: Plan) -> int:
        """The bytes of weights that no earlier plan had. The first plan's are the model itself, and do not count."""
        weights = [slot.weight for slot in plan.tensors] + [place.weight for step in plan.steps for place in step.reads]
        new = {weight for weight in weights if weight and weight not in self._counted_weights}
        self._counted_weights.update(new)
        return sum(math.prod(weight.shape) * weight.dtype.itemsize for weight in new) if self._variant_count else 0

    def _fallback_after(self, error: BaseException, writes: bool) -> Callable[..., Any] | None:
        """What should run a call that has failed, if anything. `writes` says whether its program writes to inputs."""
        return None

    def _plan(self, /, *args: Any, **kwargs: Any) -> Plan:
        return self._inspect(args, kwargs, False)[0]


class Engine(EngineBase, _native.Engine):
    """Finds its inputs by argument guards. A subclass makes each variant in `_miss(args, kwargs)`."""

    def __init__(
        self,
        *,
        backend: str | None = None,
        threads: int | None = None,
        fuse: bool = True,
        nan_check: bool = False,
        precision: str | None = None,
    ) -> None:
        self._configure(backend, threads, fuse, nan_check, precision)
        _native.Engine.__init__(self, self._threads)
