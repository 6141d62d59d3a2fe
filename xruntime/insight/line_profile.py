"""The time that each line of a split function took."""

from __future__ import annotations

import statistics
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from types import FrameType
from typing import Any

from xruntime.insight.calls import check_repeat
from xruntime.insight.lines import Line, SplitCall, listings, title
from xruntime.insight.text import aligned, counted, format_seconds
from xruntime.splitting.functions import Splitter

_WARM_UP_CALLS = 3  # to observe the regions, to choose them again from what was seen, and to trace them
Where = tuple[str, int]


@dataclass(frozen=True)
class LineTime(Line):
    seconds: float  # the median over the calls, without the time in the user's functions that the line calls


class LineProfile:
    """Prints as a table. `lines` holds the figures."""

    def __init__(self, call: SplitCall, repeat: int) -> None:
        check_repeat(repeat)
        splitter = call.new_splitter(0)
        runs = [_Stopwatch(splitter).time(*call.arguments()) for _ in range(_WARM_UP_CALLS + repeat)][_WARM_UP_CALLS:]
        self._headline, self._repeat = call.headline, repeat
        self.seconds = statistics.median(sum(run.values()) for run in runs)
        self._listings = [
            (title(function), [_timed(line, runs) for line in lines]) for function, lines in listings(splitter)
        ]
        self.lines = [line for _, lines in self._listings for line in lines]

    def table(self, top: int | None = None) -> str:
        """Every line in order, or the `top` slowest."""
        slowest = [("The slowest lines", sorted(self.lines, key=lambda line: -line.seconds)[:top])]
        text = [self._headline]
        for heading, lines in self._listings if top is None else slowest:
            text += ["", heading, *aligned(list(map(self._row, lines)), right=(0, 1, 2))]
        total = f"total {format_seconds(self.seconds)}, from medians of {counted(self._repeat, 'call')}"
        return "\n".join([*text, "", total])

    def __repr__(self) -> str:
        return self.table()

    def _row(self, line: LineTime) -> tuple[str, ...]:
        figures = (format_seconds(line.seconds), f"{line.seconds / self.seconds:.1%}") if line.seconds else ("", "")
        return str(line.number), *figures, line.label, line.short_source, line.reason


def _timed(line: Line, runs: list[dict[Where, float]]) -> LineTime:
    return LineTime(**vars(line), seconds=statistics.median(run.get((line.file, line.number), 0.0) for run in runs))


class _Stopwatch:
    """Charges the time between two of Python's line events to the earlier line."""

    def __init__(self, splitter: Splitter) -> None:
        self._splitter = splitter
        codes = [function.code for function in splitter.functions.values() if function.source]
        self._watched = {(code.co_filename, code.co_firstlineno, code.co_name) for code in codes}
        self._seconds: dict[Where, float] = defaultdict(float)
        self._lines: list[Where] = [("", 0)]  # one for each watched frame that is running
        self._since = 0.0

    def time(self, args: list[Any], kwargs: dict[str, Any]) -> dict[Where, float]:
        previous = sys.gettrace()
        self._since = time.perf_counter()
        sys.settrace(self._on_call)
        try:
            self._splitter.call(*args, **kwargs)
        finally:
            sys.settrace(previous)
        self._seconds[self._lines[-1]] += time.perf_counter() - self._since
        return self._seconds

    def _on_call(self, frame: FrameType, event: str, _argument: Any) -> Any:
        code = frame.f_code
        is_watched = (code.co_filename, code.co_firstlineno, code.co_name) in self._watched
        return self._on_event(frame, event, None) if is_watched else None

    def _on_event(self, frame: FrameType, event: str, _argument: Any) -> Any:
        self._seconds[self._lines[-1]] += time.perf_counter() - self._since
        if event != "call":
            self._lines.pop()
        if event != "return":
            self._lines.append((frame.f_code.co_filename, frame.f_lineno))
        self._since = time.perf_counter()
        return self._on_event
