"""The passes, in order."""

from __future__ import annotations

from dataclasses import dataclass

from xruntime.compiler.arena import find_lifetimes, plan_arena
from xruntime.compiler.axis_orders import assign_axis_orders
from xruntime.compiler.bands import BandGroup, find_band_groups
from xruntime.compiler.buffers import Buffers
from xruntime.compiler.epilogues import attach_epilogues
from xruntime.compiler.folding import Evaluator, fold_constants
from xruntime.compiler.fusion import build_steps
from xruntime.compiler.hazards import protect_reads
from xruntime.compiler.heads import join_heads
from xruntime.compiler.in_place import plan_in_place
from xruntime.compiler.match import match
from xruntime.compiler.ordering import put_in_order
from xruntime.compiler.rewriting import Graph
from xruntime.compiler.rows import fuse_rows
from xruntime.compiler.simplify import carve_backgrounds, expand, merge_equal
from xruntime.compiler.state import assemble_unchanged_state
from xruntime.compiler.stencils import choose_stencil_steps
from xruntime.compiler.steps import Step
from xruntime.compiler.stored import decide_stored
from xruntime.graph.sizes import Dim
from xruntime.graph.value import Value, in_order
from xruntime.program.layout import Storage


@dataclass
class Schedule:
    steps: list[Step]
    externals: dict[int, Storage]
    arena_bytes: Dim
    band_groups: list[BandGroup]
    extends: list[int]  # for each external: the input that it must start as, or -1


def simplify(roots: list[Value], evaluator: Evaluator, *, fuse: bool) -> list[Value]:
    return fold_constants(merge_equal(choose_stencil_steps(roots, fuse)), evaluator)


def schedule(graph: Graph, *, fuse: bool, arena_gap: int) -> Schedule:
    graph = graph.with_roots(expand(join_heads(match(graph.roots)) if fuse else graph.roots))
    graph, in_place = plan_in_place(graph)
    graph = assemble_unchanged_state(graph.with_roots(carve_backgrounds(graph.roots, in_place.kept)))
    buffers = Buffers(graph.table, in_place)
    graph, must_store = buffers.bind_outputs(graph)
    sequence = protect_reads(graph, in_place, must_store)
    order = in_order(sequence)
    buffers.axis_orders = assign_axis_orders(order, graph.outputs, in_place.kept)
    stored = decide_stored(sequence, order, buffers, must_store, fuse)
    steps = attach_epilogues(build_steps(stored, buffers, fuse), fuse)
    steps = put_in_order(steps, [buffers.layout(root).storage for root in graph.roots])
    if fuse:
        steps = fuse_rows(steps)
    groups = find_band_groups(steps) if fuse else []
    arena_bytes = plan_arena(find_lifetimes(steps, groups), arena_gap)
    extends = [buffers.extensions.get(value, -1) for value in graph.outputs]
    return Schedule(steps, buffers.externals, arena_bytes, groups, [-1] * len(graph.inputs) + extends)
