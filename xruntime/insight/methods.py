"""The methods by which a runtime or a compiled function is looked into."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xruntime._native import Engine as _Base
    from xruntime.backends.plan import Plan
    from xruntime.graph.node import Slot
    from xruntime.insight.report import Report
    from xruntime.insight.svg import Picture
    from xruntime.insight.text import Text
else:
    _Base = object


class Insight(_Base):
    """A mixin for the native engines. Each method takes the arguments of a call.

    Without any, it takes the stepwise shapes, or else the latest call's, or else sample sizes.
    """

    _backend: str
    _threads: int
    _nan_check: bool

    def explain(self, /, *arrays: Any, **named: Any) -> Text:
        """The steps that a call with these arguments would run: the ops fused in each, and why fusion stopped.

        A compiled function that runs partly as Python is run once, to tell which lines are native and why others
        are not. Without arguments, it uses the shapes of `reshape_runtime` or of the latest call, or sample sizes.
        """
        from xruntime.insight.explanation import explain

        if self._declared_inputs() is None:  # or else it is a runtime, which need not import the splitter
            from xruntime.insight.lines import explain_lines, split_call

            if call := split_call(self, arrays, named):
                return explain_lines(call)
        return explain(self._report(arrays, named))

    def profile(self, /, *arrays: Any, repeat: int = 10, **named: Any) -> Any:
        """Times `repeat` calls with these arguments, after a warm-up.

        Returns a `Profile` of the steps, or a `LineProfile` for a compiled function that runs partly as Python.
        """
        from xruntime.insight.calls import timed_calls
        from xruntime.insight.line_profile import LineProfile
        from xruntime.insight.lines import split_call
        from xruntime.insight.profile import Profile

        if call := split_call(self, arrays, named):
            return LineProfile(call, repeat)
        return Profile(*timed_calls(self, arrays, named, repeat))

    def draw_graph(self, /, *arrays: Any, **named: Any) -> Picture:
        """A picture of the steps of a call with these arguments, with the ops fused in each."""
        from xruntime.insight.graph_picture import draw_graph

        return draw_graph(self._report(arrays, named))

    def draw_arena(self, /, *arrays: Any, **named: Any) -> Picture:
        """A picture of where each intermediate result lies in memory, and during which steps."""
        from xruntime.insight.arena_picture import draw_arena

        return draw_arena(self._report(arrays, named))

    def _report(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Report:
        from xruntime.insight.calls import planned_call

        return planned_call(self, args, kwargs)

    def _stepwise(self) -> tuple[Plan, list[int]] | None:
        return None

    def _declared_inputs(self) -> list[Slot] | None:
        """None if they are not known before a call."""
        return None
