"""The step that walks decision trees. It trusts its tables, so whatever makes them must check every index."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from xruntime import _native
from xruntime._native import Combine
from xruntime.graph.dtypes import INT64, UINT64, DType, NDArray
from xruntime.graph.value import Value, ValueOf
from xruntime.primitives.maps import constant
from xruntime.primitives.step import Cost, Label, Site, StepValue
from xruntime.program.records import KERNEL_DTYPE

NO_VOTE = {"sum": 0.0, "min": np.inf, "max": -np.inf}
_COMBINES = {"sum": np.add, "min": np.fmin, "max": np.fmax}
_FIELDS = (("sign", "feature"), ("limit", "column", "next", "vote"), ("weight", "target"))


class Tables(NamedTuple):
    """The first three are tuples of arrays, one for each field.

    A column is a feature times a sign. A node leads to `next + (column <= limit)`, and the first nodes are the roots.
    A leaf leads to itself, and has the place of its first vote, where a branch has -1. All but a leaf's last vote have
    the complement of their target.
    """

    columns: tuple[NDArray, NDArray]
    nodes: tuple[NDArray, NDArray, NDArray, NDArray]
    votes: tuple[NDArray, NDArray]
    depths: NDArray


class ForestOptions(NamedTuple):
    dtype: _native.DType
    combine: Combine
    columns: int
    trees: int
    nanoseconds: int  # for a row


def _struct(fields: tuple[str, ...], dtype: DType) -> DType:
    return np.dtype([(fields[0], dtype), *[(name, np.int32) for name in fields[1:]]], align=True)


def _as_words(arrays: tuple[NDArray, ...], fields: tuple[str, ...], dtype: DType) -> Value:
    table = np.zeros(len(arrays[0]), _struct(fields, dtype))
    for field, array in zip(fields, arrays, strict=True):
        table[field] = array
    return constant(table.view(UINT64))


class Forest(StepValue):
    """For each row of floats and each target, the "sum", "min" or "max" of the votes of the leaves that it reaches."""

    __slots__ = ("column_count", "combine", "levels")
    name = "forest"

    def __init__(self, x: Value, tables: Tables, targets: int, combine: str) -> None:
        words = map(_as_words, (tables.columns, tables.nodes, tables.votes), _FIELDS, [x.dtype] * 3)
        super().__init__((x.shape[0], targets), x.dtype, x, *words, constant(tables.depths, INT64))
        self.combine, self.column_count, self.levels = combine, len(tables.columns[0]), int(tables.depths.sum())

    def attributes(self) -> Hashable:
        return self.combine

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        x, *words, depths = operands
        columns, nodes, votes = (
            np.ascontiguousarray(table).view(_struct(fields, self.dtype))
            for table, fields in zip(words, _FIELDS, strict=True)
        )
        x = x[:, columns["feature"]] * columns["sign"]
        totals = np.full((len(x), int(self.shape[1])), NO_VOTE[self.combine], self.dtype)
        for tree, depth in enumerate(depths):
            rows, node = np.arange(len(x)), nodes[np.full(len(x), tree)]
            for _ in range(depth):
                node = nodes[node["next"] + (x[rows, node["column"]] <= node["limit"])]
            place = node["vote"]
            while len(rows):
                target, has_more = votes["target"][place], votes["target"][place] < 0
                _COMBINES[self.combine].at(totals, (rows, np.where(has_more, ~target, target)), votes["weight"][place])
                rows, place = rows[has_more], place[has_more] + 1
        return totals

    def lower(self, site: Site) -> None:
        x, *tables = site.operands
        accesses = [site.access(layout, layout.strides) for layout in (x, *site.results)]
        accesses += [site.access(table, (0, 0)) for table in tables]
        rows, trees = self.shape[0], int(tables[-1].shape[0])
        nanoseconds = self.levels + trees + self.column_count
        combine = getattr(Combine, self.combine)
        options = ForestOptions(KERNEL_DTYPE[self.dtype], combine, self.column_count, trees, nanoseconds)
        label = Label(f"{{}} rows, {trees} trees", (rows,))
        site.emit("forest", self.shape, accesses, options, Cost((rows,), nanoseconds), label)
