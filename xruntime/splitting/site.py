"""The place in a running function where a region may go native.

A site first runs as written and is *observed*: each expression reports its value. If the facts bear the region out,
its operands' types are *admitted*, and once it has run long enough it is compiled. From then on the engine's own
guards check each call, and only a miss comes back here: operands that are not admitted are observed first.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Hashable
from types import CodeType
from typing import Any

import numpy as np
from numpy._core.umath import _extobj_contextvar as _error_state

from xruntime.errors import NaNError, UnsupportedError
from xruntime.splitting import costs
from xruntime.splitting.classifier import Classifier
from xruntime.splitting.facts import Fact, fact_of
from xruntime.splitting.operands import Unreadable
from xruntime.splitting.outlining import Outline
from xruntime.splitting.planning import Knowledge
from xruntime.splitting.region import Region
from xruntime.splitting.syntax import Span, span

# Gives an `Engine`. When no variant serves a call, an engine asks its `_miss`, before anything has been written.
CompileRegion = Callable[[Callable[..., Any]], Any]


class _DeclinedError(Exception):
    """This call must run as written."""


class Observation:
    """One run of a region as written. It is called with each value, and gives it back."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._facts: dict[Span, Fact] = {}

    def __call__(self, where: Span, value: Any) -> Any:
        self._facts[where] = fact_of(value)
        return value

    def finish(self) -> None:
        self._site.review(self._facts)


class Site:
    """Needs no lock: each run has its own observation, and a race costs at most one more of those, or of traces."""

    def __init__(
        self, region: Region, results: list[str], live: frozenset[str], code: CodeType, knowledge: Knowledge,
        compile_region: CompileRegion, warm_up_ns: float,
    ) -> None:  # fmt: skip
        self.on = True
        self.inputs, self.results = list(region.inputs), results
        self.native: _Native | None = None
        self._region, self._live, self._code, self._knowledge = region, live, code, knowledge
        self._compile_region, self._warm_up_ns = compile_region, warm_up_ns
        self._runs = self._countdown = self.misses = 0
        self._spent_ns = 0.0
        self._ready: _Native | None = None  # `native`, once it is warm
        self._quiet_state: object = None

    def attempt(self, *variables: Any) -> tuple[Any, ...] | Observation | None:
        """The results; or else the statements are to run as written, under the observation if there is one."""
        native = self._ready
        if native is None:
            self._countdown -= 1
            return None if self._countdown > 0 else Observation(self)
        if _error_state.get() is not self._quiet_state and not self._is_quiet():
            return None
        try:
            operands = native.read(*variables) if native.read else variables
        except Exception:
            return self._observe_again()
        try:
            return native.engine(*operands)
        except _DeclinedError:
            return self._observe_again()
        except Exception as error:
            if native.writes or isinstance(error, NaNError):
                raise
        return None

    def review(self, facts: dict[Span, Fact]) -> None:
        self._knowledge.learn(facts)
        region = Region(Classifier(self._region.classifier.scope, facts, {}), self._region.statements)
        fits = set(region.results(self._live)) <= set(self.results) and set(region.inputs) <= set(self.inputs)
        if region.obstacle_to_ending(self._live) or region.is_guess or not region.gains or not fits:
            self._knowledge.is_news = True
            self.on = False
            return
        outline = Outline(region, self.inputs, self.results, self._code)
        native = self.native
        if native is None or native.text != outline.text:
            native = self.native = _Native(outline, self._knowledge, self._compile_region)
        native.admit(region)
        self._warm_up(native, max(region.numpy_ns, 1))

    def _warm_up(self, native: _Native, run_ns: float) -> None:
        self._runs += 1
        self._spent_ns += run_ns
        if self._spent_ns >= self._warm_up_ns:
            native.compile()
            self._ready = native
        else:
            waits = math.ceil(min((self._warm_up_ns - self._spent_ns) / run_ns, self._runs * (costs.SAMPLE_GROWTH - 1)))
            self._countdown = waits
            self._runs += waits - 1
            self._spent_ns += (waits - 1) * run_ns

    def _observe_again(self) -> Observation | None:
        self.misses += 1
        if self.native and self.native.is_refused:
            self.on = False
        elif self.misses > costs.MOST_MISSES:
            self._knowledge.refuse(self._region.statements, "its operands keep changing")
            self.on = False
        return Observation(self) if self.on else None

    def _is_quiet(self) -> bool:
        """Whether a floating-point error would at most be a warning."""
        is_quiet = set(np.geterr().values()) <= {"ignore", "warn"}
        if is_quiet:
            self._quiet_state = _error_state.get()
        return is_quiet


class _Native:
    """A region's engine, and the gate to its tracer."""

    def __init__(self, outline: Outline, knowledge: Knowledge, compile_region: CompileRegion) -> None:
        self._outline, self._knowledge, self._compile_region = outline, knowledge, compile_region
        self.text, self.read, self.writes = outline.text, outline.reader(), outline.region.writes
        self.engine: Any = None
        self.is_refused = False
        self._traces = 0
        self._admitted: set[tuple[Hashable, ...]] = set()
        scope = outline.region.classifier.scope
        self._library = [(node, scope.resolve(node)) for node in outline.region.library_names]

    def admit(self, observed: Region) -> None:
        facts = [observed.classifier.fact(nodes[0]) for nodes in observed.operands.values()]
        self.writes |= observed.writes
        self._admitted.add(tuple(fact and fact.signature for fact in facts))

    def compile(self) -> None:
        if self.engine is None:
            engine = self._compile_region(self._outline.function())
            trace = engine._miss
            engine._miss = lambda args, kwargs: self._miss(trace, args, kwargs)
            self.engine = engine

    def _miss(self, trace: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        region = self._outline.region
        operands, modules = args[: len(region.operands)], args[len(region.operands) :]
        variables = dict(zip(self._outline.modules, modules, strict=True))
        members = [x for x, value in zip(region.operands.values(), operands, strict=True) if type(value) is Unreadable]
        if members:
            self._refuse([node for nodes in members for node in nodes], "reading it runs Python")
        elif any(region.classifier.scope.resolve(node, variables) is not was for node, was in self._library):
            self._refuse(region.statements, "a name from a library has been rebound")
        elif self._traces >= costs.MOST_MISSES:
            self._refuse(region.statements, "it keeps needing new traces")
        elif tuple(fact_of(operand).signature for operand in operands) in self._admitted:
            self._traces += 1
            try:
                return trace(args, kwargs)
            except UnsupportedError as error:
                refuse_region(region, error, self._knowledge)
                self.is_refused = True
            except Exception:
                pass  # as written, it raises NumPy's own error
        raise _DeclinedError

    def _refuse(self, nodes: list[ast.expr] | list[ast.stmt], reason: str) -> None:
        self._knowledge.refuse(nodes, reason)
        self.is_refused = True


def refuse_region(region: Region, error: Exception, knowledge: Knowledge) -> None:
    """Blames as little as it can, so that the next plan keeps the rest."""
    reason = str(getattr(error, "reason", None) or error).partition("\n")[0]
    line = str(getattr(error, "location", "")).rpartition(":")[2]
    at_line = [x for x in region.statements if line.isdigit() and x.lineno <= int(line) <= span(x)[2]]
    knowledge.refuse(region.selections or at_line or region.statements, reason)
