"""A replay as a plan of some backend. It is imported on first use, since a start from a cache needs no compiler."""

from __future__ import annotations

from xruntime import _native
from xruntime.backends.folded_weights import with_folded_weights
from xruntime.backends.native import compile_plan, evaluator_for
from xruntime.backends.plan import Plan
from xruntime.backends.reference import interpreted_plan
from xruntime.compiler.narrowing import narrow
from xruntime.compiler.projections import join_projections
from xruntime.compiler.rewriting import Graph
from xruntime.compiler.sliced_products import slice_before_products
from xruntime.graph.definition import Definition, Replay


def fold_weights(backend: str, definition: Definition, *, fuse: bool) -> Definition:
    if backend == "reference":
        return definition
    return with_folded_weights(definition, evaluator_for(_native.Backend.named(backend), fuse))


def make_plan(backend: str, replay: Replay, *, fuse: bool, precision: str | None = None) -> Plan:
    """For a replay that has run."""
    graph = Graph.of(replay)
    if fuse and backend != "reference":
        graph = graph.with_roots(join_projections(slice_before_products(graph.roots)))
    graph = graph.with_roots(narrow(graph.roots, precision))
    if backend == "reference":
        return interpreted_plan(replay, graph)
    return compile_plan(_native.Backend.named(backend), replay, graph, fuse=fuse, in_bfloat16=precision == "bfloat16")
