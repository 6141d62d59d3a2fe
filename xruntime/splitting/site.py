"""The place in a running function where a region may go native.

A site first runs as written and is *observed*: each expression reports its value. If the facts bear the region out,
its operands' types are *admitted*, and once it has run long enough it is compiled. From then on the engine's own
guards check each call, and only a miss comes back here: operands that are not admitted are observed first.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Iterator
from itertools import islice
from operator import length_hint
from typing import Any, NamedTuple

from xruntime.errors import NaNError, SizeOverflowError, UnsupportedError
from xruntime.float_errors import DEFAULT, SETTING, is_quiet
from xruntime.splitting import costs
from xruntime.splitting.classifier import RUNS_PYTHON, Classifier
from xruntime.splitting.facts import Fact, fact_of
from xruntime.splitting.operands import Unreadable
from xruntime.splitting.outlining import Outline
from xruntime.splitting.planning import Knowledge, Plan
from xruntime.splitting.region import Region
from xruntime.splitting.syntax import Span

# Gives an `Engine`. When no variant serves a call, an engine asks its `_miss`, before anything has been written.
CompileRegion = Callable[[Callable[..., Any]], Any]
Loop = tuple[Iterator[int], int, int]  # the passes that remain, the range's step, and the counter
_LARGE = 2**61


class Settings(NamedTuple):
    compile_region: CompileRegion
    warm_up_ns: float


class _DeclinedError(Exception):
    """The operands are not of the kinds that were observed."""


class Observation:
    """One run of a region as written. It is called with each value, and gives it back."""

    def __init__(self, site: Site, refusal: Exception | None = None) -> None:
        self._site, self._refusal = site, refusal
        self._facts: dict[Span, Fact] = {}

    def __call__(self, where: Span, value: Any) -> Any:
        self._facts[where] = fact_of(value)
        return value

    def finish(self) -> None:
        """Not reached if NumPy raises. So a refusal that gets here is ours, and no mistake of the caller's."""
        if self._refusal:
            self._site.note_refusal(self._refusal)
            return
        try:
            self._site.review(self._facts)
        except RecursionError:  # the calls or the expression are nested too deeply
            self._site.on = False


class Site:
    """Needs no lock: each run has its own observation, and a race costs at most one more of those, or of traces."""

    def __init__(self, plan: Plan, region: Region, knowledge: Knowledge, settings: Settings) -> None:
        self.on = True
        self.holds_array_code = False  # set if its guess was wrong, though a part of it may gain
        self.inputs, self.results = list(region.inputs), plan.results(region)
        self.native: _Native | None = None
        self._region, self._live, self._code = region, plan.live[region.statements[-1]], plan.source.code
        self._knowledge, self._settings = knowledge, settings
        self._runs = self._countdown = self._misses = 0
        self._spent_ns = 0.0
        self._fewest_passes = 1
        self._ready: _Native | None = None  # `native`, once it is warm

    def begin(self, numbers: Any) -> Iterator[int] | None:
        """For a loop's body: what to loop over instead, or None if the loop is to run as written."""
        if type(numbers) is range and max(abs(numbers.start), abs(numbers.stop), abs(numbers.step)) < _LARGE:
            return iter(numbers) if len(numbers) >= self._fewest_passes else None
        return None

    def attempt(self, *variables: Any, loop: Loop | None = None) -> tuple[Any, ...] | Observation | None:
        """The results; or else the statements are to run as written, under the observation if there is one."""
        native = self._ready
        if native is None:
            self._countdown -= 1
            return None if self._countdown > 0 else Observation(self)
        if (setting := SETTING.get()) is not DEFAULT and not is_quiet(setting):
            return None
        if native.read:
            try:
                variables = native.read(*variables)
            except Exception:
                return Observation(self)
        try:
            return native.engine(*variables) if loop is None else native.repeat(variables, *loop)
        except _DeclinedError:
            return Observation(self)
        except (UnsupportedError, SizeOverflowError) as error:  # nothing has been written
            return Observation(self, error.with_traceback(None))
        except Exception as error:
            if native.writes or isinstance(error, NaNError):
                raise
        return None

    def review(self, facts: dict[Span, Fact]) -> None:
        statements, counter = self._region.statements, self._region.counter
        region = Region(Classifier(self._region.classifier.scope, facts, {}), statements, counter)
        fits = set(region.results(self._live)) <= set(self.results) and set(region.inputs) <= set(self.inputs)
        fits &= region.repeats or counter is None
        if fits and region.gains and not region.is_guess and not region.obstacle_to_ending(self._live):
            self._knowledge.learn(facts)
            self._admit(region)
        elif self.native is None or self._has_missed_too_often():  # one odd call does not undo a region
            self._knowledge.learn(facts)
            self._knowledge.is_news, self.on = True, False
            self.holds_array_code = region.passes > 0 or region.obstacle is not None

    def note_refusal(self, error: Exception) -> None:
        if self.native and (self.native.traces <= 1 or self._has_missed_too_often()):
            self._knowledge.blame(self.native.outline.region, error)
            self.on = False

    def _admit(self, region: Region) -> None:
        if self._ready and self._has_missed_too_often():
            self._knowledge.refuse(region.statements, "its operands keep changing")
            self.on = False
            return
        outline, native = Outline(region, self.inputs, self.results, self._code), self.native
        if native is None or native.text != outline.text:
            native = self.native = _Native(outline, self._knowledge)
        native.admit(region)
        self._fewest_passes = 1 if region.gains_alone else 2 * costs.LEAST_OVERHEAD_NS // region.overhead_ns
        self._warm_up(native, max(region.numpy_ns, 1))

    def _warm_up(self, native: _Native, run_ns: float) -> None:
        self._runs += 1
        self._spent_ns += run_ns
        if (left_ns := self._settings.warm_up_ns - self._spent_ns) <= 0:
            native.compile(self._settings.compile_region)
            self._ready = native
            return
        self._countdown = math.ceil(min(left_ns / run_ns, self._runs * (costs.SAMPLE_GROWTH - 1)))
        self._runs += self._countdown - 1
        self._spent_ns += (self._countdown - 1) * run_ns

    def _has_missed_too_often(self) -> bool:
        self._misses += 1
        return self._misses > costs.MOST_MISSES


class _Native:
    """A region's engine, and the gate to its tracer."""

    def __init__(self, outline: Outline, knowledge: Knowledge) -> None:
        self.outline, self._knowledge = outline, knowledge
        self.text, self.read, self.writes = outline.text, outline.reader(), outline.region.writes
        self.engine: Any = None
        self.traces = 0
        self._admitted: set[tuple[Hashable, ...]] = set()
        texts, counter = list(outline.region.operands), outline.region.counter
        self._counter_position = texts.index(counter) if counter in texts else -1
        scope = outline.region.classifier.scope
        self._library = [(node, scope.resolve(node)) for node in outline.region.library_names]

    def admit(self, observed: Region) -> None:
        facts = [observed.classifier.fact(nodes[0]) for nodes in observed.operands.values()]
        self.writes |= observed.writes
        self._admitted.add(tuple(fact and fact.signature for fact in facts))

    def repeat(self, operands: tuple[Any, ...], passes: Iterator[int], step: int, counter: int) -> tuple[int]:
        """Makes this pass of a loop and some of those that remain, and gives the counter's last value."""
        further = self.engine._repeat(operands, self._counter_position, step, length_hint(passes) + 1) - 1
        next(islice(passes, further, further), None)
        return (counter + further * step,)

    def compile(self, compile_region: CompileRegion) -> None:
        if self.engine is None:
            engine = compile_region(self.outline.function())
            engine._miss = functools.partial(self._miss, engine._miss)
            self.engine = engine

    def _miss(self, trace: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        region = self.outline.region
        operands, modules = args[: len(region.operands)], args[len(region.operands) :]
        variables = dict(zip(self.outline.modules, modules, strict=True))
        if any(region.classifier.scope.resolve(node, variables) is not was for node, was in self._library):
            raise UnsupportedError("a name from a library has been rebound")
        if tuple(fact_of(operand).signature for operand in operands) not in self._admitted:
            for nodes, operand in zip(region.operands.values(), operands, strict=True):
                if type(operand) is Unreadable:
                    self._knowledge.refuse(nodes, RUNS_PYTHON)
            raise _DeclinedError
        if self.traces >= costs.MOST_MISSES:
            raise UnsupportedError("it keeps needing new traces")
        self.traces += 1
        try:
            return trace(args, kwargs)
        except UnsupportedError:
            raise
        except Exception as error:
            raise UnsupportedError(str(error)) from None
