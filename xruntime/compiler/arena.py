"""Plans the arena as size expressions, which C++ evaluates at each reshape.

Which buffer lies above which is decided once. A buffer's offset is then the highest end among those
below it that are alive at the same time, which is right for any sizes. Equal expressions are shared,
so a long chain of buffers costs a reshape no more than a short one.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Sequence
from typing import Any

from xruntime._native import BufferKind
from xruntime.compiler.bands import BandGroup
from xruntime.compiler.steps import Step
from xruntime.graph import sizes
from xruntime.graph.sizes import Dim, Size
from xruntime.program.layout import Storage

_ALIGNMENT = 64
_MOST_ALIVE = 128  # fitting takes time by the square of this

Lifetimes = dict[Storage, tuple[int, int]]


def find_lifetimes(steps: list[Step], groups: Sequence[BandGroup] = ()) -> Lifetimes:
    """The first and the last step that touch each buffer of the arena."""
    lifetimes: Lifetimes = {}
    # By bands, a group's last step begins to write while its first is still reading.
    early = {group.first_step: group.steps[-1] for group in groups}
    for index, step in enumerate(steps):
        written = early[index].writes() if index in early else ()
        for storage in (*step.in_arena(), *[storage for storage in written if storage.kind is BufferKind.arena]):
            lifetimes[storage] = (lifetimes.get(storage, (index, index))[0], index)
    return lifetimes


def plan_arena(lifetimes: Lifetimes, gap: int) -> Dim:
    """Sets each buffer's offset, and returns the arena's size."""
    padded: dict[Any, Dim] = {}
    for storage in lifetimes:
        name = sizes.key(storage.nbytes)
        if name not in padded:
            padded[name] = (storage.nbytes + (_ALIGNMENT - 1 + gap)) // _ALIGNMENT * _ALIGNMENT
    room = {storage: padded[sizes.key(storage.nbytes)] for storage in lifetimes}
    fitting = len(padded) > 1 and _most_alive(lifetimes) <= _MOST_ALIVE
    return (_largest_first if fitting else _in_tracks)(lifetimes, room)


def _most_alive(lifetimes: Lifetimes) -> int:
    changes = sorted(change for first, last in lifetimes.values() for change in ((first, 1), (last + 1, -1)))
    return max(itertools.accumulate(change for _, change in changes))


def _in_tracks(lifetimes: Lifetimes, room: dict[Storage, Dim]) -> Dim:
    """A buffer takes over the place of a dead one of its own size."""
    total: Dim = 0
    tracks = 0
    by_size: dict[Any, list[tuple[int, int, Dim]]] = {}
    for storage, (first, last) in lifetimes.items():
        heap = by_size.setdefault(sizes.key(room[storage]), [])
        if heap and heap[0][0] < first:
            _, track, storage.offset = heapq.heappop(heap)
        else:
            track, storage.offset = tracks, total
            total, tracks = total + room[storage], tracks + 1
        heapq.heappush(heap, (last, track, storage.offset))
    return total


def _largest_first(lifetimes: Lifetimes, room: dict[Storage, Dim]) -> Dim:
    """Each buffer goes into the lowest gap that holds it, at typical sizes."""
    known: dict[tuple[int], int] = {}
    typical = {storage: max(sizes.fold(storage.nbytes, known, _typical), 1) for storage in lifetimes}
    neighbours: dict[Storage, list[Storage]] = {storage: [] for storage in lifetimes}
    alive: list[Storage] = []
    for storage, (first, _) in lifetimes.items():
        alive = [other for other in alive if lifetimes[other][1] >= first]
        for other in alive:
            neighbours[storage].append(other)
            neighbours[other].append(storage)
        alive.append(storage)
    places: dict[Storage, int] = {}
    for storage in sorted(lifetimes, key=lambda storage: -typical[storage]):
        place = 0
        for start, size in sorted((places[other], typical[other]) for other in neighbours[storage] if other in places):
            if start >= place + typical[storage]:
                break
            place = max(place, start + size)
        places[storage] = place
    ends: dict[Storage, Dim] = {}
    for storage in sorted(lifetimes, key=places.__getitem__):
        storage.offset = _highest([ends[other] for other in neighbours[storage] if other in ends])
        ends[storage] = storage.offset + room[storage]
    return _highest(list(ends.values()))


def _highest(ends: list[Dim]) -> Dim:
    highest: Dim = 0
    for end in {sizes.key(end): end for end in reversed(ends)}.values():
        highest = sizes.maximum(highest, end)
    return highest


def _typical(size: Size, *args: int) -> int:
    """A first call is often a tiny one, in which fixed sizes would loom too large."""
    if size.op == "dim":
        return max(size.hint or 0, 32)
    return size.hint or 0 if size.op in sizes.LEAVES else sizes.evaluate(size, *args)
