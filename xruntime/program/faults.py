"""What to raise when a step refuses its data. A step reports only a fault's number, a value and a limit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xruntime.errors import BoundsError
from xruntime.graph.sizes import Shape
from xruntime.graph.value import ValueOf


class Fault(NamedTuple):
    error: type[Exception]
    template: str  # may mention {value}, {limit} and {index}
    subject: str = ""  # fills {subject}, since a user's text must not be read as a template
    searched: Shape = ()  # in which the value is a flat position, and {index} is that position by axis

    def exception(self, value: int, limit: int, value_of: ValueOf) -> Exception:
        index = np.unravel_index(value, [value_of(dim) for dim in self.searched]) if self.searched else ()
        fields = {"value": value, "limit": limit, "index": tuple(map(int, index)), "subject": self.subject}
        return self.error(self.template.format_map(fields))


def out_of_bounds(axis: int) -> Fault:
    return Fault(BoundsError, f"index {{value}} is out of bounds for axis {axis} of size {{limit}}")
