"""The recordings of one function, and the lines that keep causing new ones."""

from __future__ import annotations

import bisect
import collections

from xruntime import _native
from xruntime.errors import ShapeError
from xruntime.graph import sizes
from xruntime.graph.constants import is_constant
from xruntime.graph.definition import Replay
from xruntime.graph.dtypes import NDArray
from xruntime.tracing.held import Held
from xruntime.tracing.probes import Probe
from xruntime.tracing.recording import Call, Recording

MOST_RECORDINGS = 64  # only a new variant needs one, so calls in a longer rotation are not traced again
MOST_RETRACES = 8


class RecordingCache:
    """Needs no lock: threads replace the tuple whole, and the worst that a race costs is one more trace."""

    def __init__(self) -> None:
        self.recordings: tuple[Recording, ...] = ()  # most recently used first
        self._retraces: dict[str, float] = collections.defaultdict(float)

    def find(self, call: Call) -> tuple[Recording, Replay, list[NDArray]] | None:
        for recording in self.recordings:
            inputs = recording.inputs(call)
            if inputs is None:
                continue
            replay = recording.replay(inputs)
            if replay.meets_guards():
                self.add(recording)
                return recording, replay, inputs
        return None

    def add(self, recording: Recording) -> None:
        self.recordings = (recording, *[other for other in self.recordings if other is not recording])[:MOST_RECORDINGS]

    def drop_dead(self) -> None:
        self.recordings = tuple(r for r in self.recordings if not any(map(Held.is_abandoned, r.identities())))

    def cause_of_miss(self, call: Call) -> tuple[str, str] | None:
        """The line that turns a call away from the nearest recording, and why. New dtypes and ranks are no cause."""
        nearest: tuple[int, str | None] = (-1, None)
        for recording in self.recordings[:MOST_RETRACES]:
            if (inputs := recording.inputs(call)) is not None:
                line = _failed_guard_line(recording, recording.replay(inputs))
                return (line, "Python needs the value of a size or a number there") if line else None
            passed = _probes_passed(recording, call)
            is_value = passed < len(recording.probes) and not _selects_kind(recording.probes[passed])
            nearest = max(nearest, (passed, recording.probe_lines[passed] if is_value else None), key=lambda x: x[0])
        return (nearest[1], "something that it reads keeps changing") if nearest[1] else None

    def count_retrace(self, line: str, weight: float) -> bool:
        """Whether the line has now caused too many."""
        self._retraces[line] += weight
        return self._retraces[line] >= MOST_RETRACES


def _selects_kind(probe: Probe) -> bool:
    """A program has only so many types, and makes a constant in order to have it packed."""
    op, _, payload = probe
    return op == "type" or (op == "is" and is_constant(payload.thing))


def _probes_passed(recording: Recording, call: Call) -> int:
    def fails(count: int) -> bool:
        return _native.run_argument_guards(recording.probes[: count + 1], call.args, call.kwargs) is None

    return bisect.bisect_left(range(len(recording.probes)), True, key=fails)


def _failed_guard_line(recording: Recording, replay: Replay) -> str | None:
    for (size, expected), line in zip(recording.definition.guards, recording.guard_lines, strict=False):
        try:
            if not sizes.equal(replay.adopt(size), expected):
                return line
        except (ShapeError, ZeroDivisionError):
            return None
    return None
