"""Decision trees as tables. All rows walk all trees together, with one round of gathers for each level."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xruntime import ops
from xruntime.graph.dtypes import INT32, INT64, DType, NDArray
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.onnx.limits import MAX_TREE_DEPTH, check_limit
from xruntime.primitives.maps import constant
from xruntime.primitives.views import stretch

AT_MOST, LESS, AT_LEAST, GREATER, EQUAL, UNEQUAL, MEMBER, LEAF = range(8)  # the first seven as ONNX numbers them
_FLAG_BITS, _NAN_PASSES, _EQUALITY = 2, 1, 2


class Nodes(NamedTuple):
    """The nodes of all trees as a file lists them. `roots`, `if_true` and `if_false` are places in that list."""

    roots: NDArray
    tests: NDArray
    features: NDArray
    thresholds: NDArray
    if_true: NDArray
    if_false: NDArray
    nan_is_true: NDArray


def depths_of(nodes: Nodes) -> NDArray:
    """How many tests each tree takes at most. Checks that they are trees, though they may share branches."""
    count, branches = len(nodes.tests), np.flatnonzero(nodes.tests != LEAF)
    require(all(len(column) == count for column in nodes[1:]), "the lists of the nodes differ in length")
    links = np.concatenate([nodes.roots, nodes.if_true[branches], nodes.if_false[branches]])
    require(len(nodes.roots) > 0 and bool(((links >= 0) & (links < count)).all()), "a tree lacks a node")
    require(bool((nodes.features[branches] >> 31 == 0).all()), "a node's feature is out of range")
    heights, level = np.zeros(count, int), 0
    while len(branches):  # those with a path of more than `level` tests
        level += 1
        check_limit(level, MAX_TREE_DEPTH, "levels in a tree, which may have a cycle")
        heights[branches] = level
        branches = branches[np.maximum(heights[nodes.if_true[branches]], heights[nodes.if_false[branches]]) == level]
    return heights[nodes.roots]


class _Walk:
    """A row's place in a tree is one word: a node, its feature and two flags. So a level takes only three gathers.

    Each test becomes `x <= limit` or `x == limit`, with its branches swapped if need be. A leaf leads to itself.
    """

    def __init__(self, nodes: Nodes, dtype: DType) -> None:
        tests, thresholds, places = nodes.tests, nodes.thresholds.astype(dtype), np.arange(len(nodes.tests))
        is_leaf, is_equality = tests == LEAF, np.isin(tests, (EQUAL, UNEQUAL))
        is_swapped = np.isin(tests, (AT_LEAST, GREATER, UNEQUAL))
        nan_passes = ((nodes.nan_is_true | (tests == UNEQUAL)) != is_swapped) & ~is_leaf
        below = np.where(np.isneginf(thresholds), np.nan, np.nextafter(thresholds, -np.inf))
        links = np.where(is_swapped, [nodes.if_true, nodes.if_false], [nodes.if_false, nodes.if_true])
        features = np.where(is_leaf, 0, nodes.features)
        self.width = int(features.max()) + 1
        self.shift = _FLAG_BITS + self.width.bit_length()
        self.has_equalities, self.passes_nan = bool(is_equality.any()), bool(nan_passes.any())
        words = (places << self.shift) | (features << _FLAG_BITS) | is_equality * _EQUALITY | nan_passes * _NAN_PASSES
        self.words = words.astype(INT32 if words.max() < 2**31 else INT64)
        self.limits = constant(np.where(np.isin(tests, (LESS, AT_LEAST)), below, thresholds), dtype)
        self.links = constant(self.words[np.where(is_leaf, places, links).T.ravel()])

    def step(self, columns: Value, word: Value) -> Value:
        node = word >> self.shift
        x = ops.take_along_axis(columns, (word & ((1 << self.shift) - 1)) >> _FLAG_BITS, 0)
        limit = ops.take(self.limits, node)
        passes = x <= limit
        if self.has_equalities:
            passes = passes & (ops.equal(word & _EQUALITY, 0) | (x >= limit))
        if self.passes_nan:
            passes = passes | (ops.isnan(x) & ((word & _NAN_PASSES) > 0))
        return ops.take(self.links, node + node + passes)


def leaves_reached(x: Value, nodes: Nodes) -> Value:
    """For floats of shape (rows, features), the leaf of each tree, as (trees, rows). Shallow trees come first."""
    depths, walk = depths_of(nodes), _Walk(nodes, x.dtype)
    require(x.ndim == 2, "it takes a row or a matrix")
    require(x.shape[1] >= walk.width, f"the trees test {walk.width} features")
    roots = nodes.roots[np.argsort(depths, kind="stable")]
    words, finished = stretch(constant(walk.words[roots, None]), (len(roots), x.shape[0])), []
    for level, count in enumerate(np.bincount(depths).tolist()):
        words = walk.step(ops.matrix_transpose(x), words) if level else words
        finished.append(words[:count])
        words = words[count:]
    return ops.concatenate(finished) >> walk.shift
