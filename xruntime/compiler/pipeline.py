"""The passes, in order."""

from __future__ import annotations

from dataclasses import dataclass

from xruntime.compiler.arena import Lifetimes, plan_arena
from xruntime.compiler.fusion import Step, build_steps
from xruntime.compiler.match import match
from xruntime.compiler.placement import Placement
from xruntime.compiler.schedule import attach_epilogues, fuse_rows, lifetimes, put_in_order
from xruntime.compiler.simplify import expand, merge_and_fold
from xruntime.graph.definition import Replay
from xruntime.graph.sizes import Dim
from xruntime.graph.value import Value


@dataclass
class Schedule:
    steps: list[Step]
    placement: Placement
    lifetimes: Lifetimes
    arena_bytes: Dim


def schedule(replay: Replay, outputs: list[Value], *, fuse: bool, arena_gap: int) -> Schedule:
    checks = len(replay.checks)
    roots = merge_and_fold([*replay.checks, *outputs])  # only what the roots need is ever visited
    if fuse:
        roots = match(roots)
    roots = expand(roots)
    placement = Placement(replay.table, len(replay.inputs), roots[:checks], roots[checks:], fuse)
    steps = build_steps(placement, fuse)
    steps = attach_epilogues(steps, placement, fuse)
    steps = put_in_order(steps, placement)
    if fuse:
        steps = fuse_rows(steps)
    spans = lifetimes(steps)
    return Schedule(steps, placement, spans, plan_arena(spans, arena_gap))
