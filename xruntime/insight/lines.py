"""Explains a function that is not one native call: which of its lines are native, and why the others are not."""

from __future__ import annotations

import inspect
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from xruntime.errors import StateError, UnsupportedError
from xruntime.insight.text import Text, aligned, printable
from xruntime.splitting.functions import SplitFunction, Splitter
from xruntime.splitting.verdicts import NOT_RUN, Verdict, verdicts

_WIDEST_SOURCE = 72


@dataclass(frozen=True)
class SplitCall:
    splitter: Splitter
    refusal: UnsupportedError
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def headline(self) -> str:
        where = os.path.basename(self.refusal.location)
        reason = re.split(r"\n|; ", self.refusal.reason)[0]  # without the advice on how to make it one
        return printable(f"Runs as Python, with native regions. It is not one native call, since at {where}: {reason}")

    def new_splitter(self, warm_up_ns: float) -> Splitter:
        """So that what is shown depends on this call alone, and the compiled function is left as it was."""
        return Splitter(self.splitter.function, self.splitter.settings._replace(warm_up_ns=warm_up_ns))

    def arguments(self) -> tuple[list[Any], dict[str, Any]]:
        """With copies of the arrays, since the function may write to them."""
        arrays = [x for x in (*self.args, *self.kwargs.values()) if type(x) is np.ndarray and x.flags.writeable]
        copies = {id(array): array.copy(order="K") for array in arrays}
        return [copies.get(id(x), x) for x in self.args], {
            name: copies.get(id(x), x) for name, x in self.kwargs.items()
        }


@dataclass(frozen=True)
class Line:
    file: str
    number: int
    source: str
    runs_as: str  # "native", "Python" or "mixed"; empty for a line that is no statement, or that was not reached
    regions: list[int]
    reason: str

    @property
    def label(self) -> str:
        return f"{self.runs_as} {','.join(map(str, self.regions))}".rstrip()

    @property
    def short_source(self) -> str:
        return self.source if len(self.source) <= _WIDEST_SOURCE else self.source[: _WIDEST_SOURCE - 1] + "…"


def split_call(engine: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> SplitCall | None:
    """None for a runtime, and for a call that is one native call."""
    if getattr(engine, "_strict", True):
        return None
    if not args and not kwargs and _needs_arguments(engine._function):
        if engine._latest():
            return None
        raise StateError("there is no recent call that was one native call, so pass the arguments of a call")
    refusal = engine._refusal(*args, **kwargs)
    return refusal and SplitCall(engine._fallback().__self__, refusal, args, kwargs)


def _needs_arguments(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return True
    return False


def explain_lines(call: SplitCall) -> Text:
    splitter, (args, kwargs) = call.new_splitter(math.inf), call.arguments()
    splitter.call(*args, **kwargs)
    text = [call.headline]
    for function, lines in listings(splitter):
        rows = [(str(line.number), line.label, line.short_source, line.reason) for line in lines]
        text += ["", title(function), *aligned(rows, right=[0])]
    return Text("\n".join(text))


def listings(splitter: Splitter) -> Iterator[tuple[SplitFunction, list[Line]]]:
    """The compiled function, and the user's functions that it has called."""
    for position, function in enumerate(list(splitter.functions.values())):
        if function.is_users or position == 0:
            yield function, _lines(function, verdicts(function, splitter.settings.compile_region))


def title(function: SplitFunction) -> str:
    code = function.code
    where = f"{code.co_qualname} at {os.path.basename(code.co_filename)}:{code.co_firstlineno}"
    return printable(where if function.source else f"{where} is all Python, since {function.why_plain}")


def _lines(function: SplitFunction, found: list[Verdict]) -> list[Line]:
    if not function.source or not found:
        return []
    numbers = range(found[0].first_line, max(verdict.last_line for verdict in found) + 1)
    sources = {number: function.source.lines[number - 1].expandtabs().rstrip() for number in numbers}
    indent = min(len(source) - len(source.lstrip()) for source in sources.values() if source)
    lines = []
    for number, source in sources.items():
        here = [verdict for verdict in found if verdict.first_line <= number <= verdict.last_line]
        regions = sorted({region for verdict in here for region in verdict.regions})
        reasons = list(dict.fromkeys(reason for verdict in here for reason in verdict.reasons))
        runs_as = ("mixed" if reasons else "native") if regions else "Python" * (bool(here) and NOT_RUN not in reasons)
        shown = "; ".join(reasons) * any(verdict.first_line == number for verdict in here)
        if source:
            file = function.code.co_filename
            lines.append(Line(file, number, printable(source[indent:]), runs_as, regions, printable(shown)))
    return lines
