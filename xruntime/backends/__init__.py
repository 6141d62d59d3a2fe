"""The native kernel sets and the NumPy reference. Each turns a replay into a plan."""

from __future__ import annotations

from xruntime import _native
from xruntime.backends.native import compile_plan
from xruntime.backends.plan import Plan
from xruntime.backends.reference import interpreted_plan
from xruntime.compiler.rewriting import Graph
from xruntime.graph.definition import Replay


def backends() -> list[str]:
    """The backends that this CPU can run, best first."""
    return [*_native.Backend.names(), "reference"]


def make_plan(backend: str, replay: Replay, *, fuse: bool) -> Plan:
    """For a replay that has run."""
    graph = Graph.of(replay)
    if backend == "reference":
        return interpreted_plan(replay, graph)
    return compile_plan(_native.Backend.named(backend), replay, graph, fuse=fuse)
