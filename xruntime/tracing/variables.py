"""The traced code's own names for its tensors, for `explain` and `keep`."""

from __future__ import annotations

import sys
from collections import Counter
from types import FrameType

from xruntime.graph.node import Slot
from xruntime.tracing.arrays import Traced


class Variables:
    """A frame that is still referred to keeps its variables after it has returned."""

    def __init__(self) -> None:
        self.slots: dict[str, Slot] = {}
        self._frames: dict[FrameType, None] = {}  # callers before those that they call

    def note_callers(self) -> None:
        callers = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame not in self._frames:
            if type(frame.f_globals) is not dict:  # only traced code has a stand-in for its globals
                callers.append(frame)
            frame = frame.f_back
        self._frames.update(dict.fromkeys(reversed(callers)))

    def finish(self) -> None:
        """Takes each variable's last value. A name that comes again, as in a second call, becomes "name#2"."""
        frames, self._frames = self._frames, {}
        counts: Counter[str] = Counter()
        for frame in frames:
            for name, thing in frame.f_locals.items():
                if type(thing) is not Traced or thing.place.is_behind:
                    continue
                if self.slots.get(name) is not (slot := thing.place.tensor.slot):
                    counts[name] += 1
                    self.slots[name if counts[name] == 1 else f"{name}#{counts[name]}"] = slot
