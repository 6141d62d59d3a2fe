"""Lays out a directed graph in rows, with every edge running downwards between the boxes."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

_MOST_IN_A_ROW = 4
_BOX_GAP, _LANE_GAP, _ROW_GAP = 22, 12, 34


@dataclass(eq=False)
class Box:
    width: float
    height: float
    sources: list[Box] = field(default_factory=list)
    x: float = 0  # of its centre
    y: float = 0  # of its top
    row: int = 0
    row_top: float = 0
    row_bottom: float = 0


@dataclass(eq=False)
class Lane(Box):
    """Carries the edges from one box through a row."""


def lay_out(boxes: list[Box]) -> list[Box]:
    """Places boxes, given with sources first. Returns them with the lanes that now stand in long edges."""
    rows, chains = _with_lanes(_row_numbers(boxes))
    targets: dict[Box, list[Box]] = {box: [] for row in rows for box in row}
    for box in targets:
        for source in box.sources:
            targets[source].append(box)
    sources = {box: box.sources for box in targets}
    for row in rows:
        _place(row, sources)
    for _ in range(3):
        for row in reversed(rows):
            _place(row, targets)
        for row in rows:
            _place(row, sources)
    for row in reversed(rows):
        _place(row, {box: [] if box.sources else targets[box] for box in row})
    for chain in chains * 2:
        _pull_in(chain, rows)
    left, top = min(box.x - box.width / 2 for box in targets), 0.0
    for row in rows:
        height = max(box.height for box in row)
        for box in row:
            if isinstance(box, Lane):
                box.height = height
            box.x, box.y = box.x - left, top + (height - box.height) / 2
            box.row_top, box.row_bottom = top, top + height
        top += height + _ROW_GAP
    return list(targets)


def _row_numbers(boxes: list[Box]) -> dict[Box, int]:
    """Each box as high as its sources allow; then as low as its targets allow, so that edges are short."""
    numbers: dict[Box, int] = {}
    filled: Counter[int] = Counter()
    for box in boxes:
        number = max([numbers[source] + 1 for source in box.sources], default=0)
        while filled[number] >= _MOST_IN_A_ROW:
            number += 1
        numbers[box] = number
        filled[number] += 1
    lowest: dict[Box, int] = {}
    for box in reversed(boxes):
        room = [n for n in range(numbers[box] + 1, lowest.get(box, 0) + 1) if filled[n] < _MOST_IN_A_ROW]
        if room:
            filled[numbers[box]] -= 1
            numbers[box] = room[-1]
            filled[room[-1]] += 1
        for source in box.sources:
            lowest[source] = min(lowest.get(source, numbers[box]), numbers[box] - 1)
    return numbers


def _with_lanes(numbers: dict[Box, int]) -> tuple[list[list[Box]], list[list[Box]]]:
    """The rows; and each box that has long edges, followed by its lanes."""
    ranks = {number: rank for rank, number in enumerate(sorted(set(numbers.values())))}
    rows: list[list[Box]] = [[] for _ in ranks]
    chains = {box: [box] for box in numbers}
    for box, number in numbers.items():
        box.row = ranks[number]
        rows[box.row].append(box)
        for index, source in enumerate(box.sources):
            chain, first = chains[source], source.row
            while first + len(chain) < box.row:
                chain.append(Lane(0, 0, [chain[-1]], row=first + len(chain)))
                rows[chain[-1].row].append(chain[-1])
            box.sources[index] = chain[box.row - first - 1]
    return rows, [chain for chain in chains.values() if len(chain) > 1]


def _place(row: list[Box], neighbours: dict[Box, list[Box]]) -> None:
    """As near to the mean of its neighbours as each box can be without overlap, by pooling those that collide."""
    wanted = {box: _wanted_x(box, neighbours[box]) for box in row}
    row.sort(key=lambda box: round(wanted[box]))
    offsets = [0.0]
    for left, right in pairwise(row):
        offsets.append(offsets[-1] + _distance(left, right))
    pools: list[tuple[float, float, int]] = []  # a shift, its weight, and how many boxes share it
    for box, offset in zip(row, offsets, strict=True):
        shift, weight, count = wanted[box] - offset, 0.01 if isinstance(box, Lane) else 1.0, 1
        while pools and pools[-1][0] > shift:
            other, more, others = pools.pop()
            shift, weight, count = (shift * weight + other * more) / (weight + more), weight + more, count + others
        pools.append((shift, weight, count))
    shifts = [shift for shift, _, count in pools for _ in range(count)]
    for box, offset, shift in zip(row, offsets, shifts, strict=True):
        box.x = offset + shift


def _distance(a: Box, b: Box) -> float:
    return (a.width + b.width) / 2 + (_LANE_GAP if isinstance(a, Lane) and isinstance(b, Lane) else _BOX_GAP)


def _pull_in(chain: list[Box], rows: list[list[Box]]) -> None:
    """Makes the lanes one straight line, as near to their source as their neighbours allow."""
    source, *lanes = chain
    low, high = -math.inf, math.inf
    for lane in lanes:
        row = rows[lane.row]
        at = row.index(lane)
        low = max([low, *[other.x + _distance(other, lane) for other in row[max(at - 1, 0) : at]]])
        high = min([high, *[other.x - _distance(other, lane) for other in row[at + 1 : at + 2]]])
    if low <= high:
        for lane in lanes:
            lane.x = min(max(source.x, low), high)


def _wanted_x(box: Box, neighbours: list[Box]) -> float:
    """Boxes line up with boxes and lanes with lanes, which keeps both straight."""
    alike = [other for other in neighbours if type(other) is type(box)]
    if not alike and isinstance(box, Lane) and box.x:
        return box.x
    return fmean(other.x for other in alike or neighbours or [box])
