"""Decision trees as a file lists them, checked and made into the tables of the step that walks them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xruntime.graph.dtypes import DType, NDArray
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.onnx.limits import MAX_TREE_DEPTH, check_limit
from xruntime.primitives.forest import NO_VOTE, Forest, Tables

AT_MOST, LESS, AT_LEAST, GREATER, EQUAL, UNEQUAL, MEMBER, LEAF = range(8)  # the first seven as ONNX numbers them


class Nodes(NamedTuple):
    """The nodes of all trees as a file lists them. `roots`, `if_true` and `if_false` are places in that list."""

    roots: NDArray
    tests: NDArray
    features: NDArray
    thresholds: NDArray
    if_true: NDArray
    if_false: NDArray
    nan_is_true: NDArray


class Votes(NamedTuple):
    """Each gives a weight to one of `target_count` targets, from the leaf at some place among the nodes."""

    leaves: NDArray
    targets: NDArray
    weights: NDArray
    target_count: int


def check_forest(nodes: Nodes, votes: Votes) -> None:
    _depths(nodes, MAX_TREE_DEPTH)
    leaves, targets, weights, count = votes
    require(len(leaves) == len(targets) == len(weights), "the lists of the leaves differ in length")
    require(bool(((leaves >= 0) & (leaves < len(nodes.tests))).all()), "a weight names a node that no tree has")
    require(0 < count < 2**31, f"it cannot have {count} targets")
    require(bool(((targets >= 0) & (targets < count)).all()), f"a leaf names none of the {count} targets")
    require(4 * len(nodes.tests) + len(nodes.roots) + len(leaves) < 2**31, "it has too many nodes")


def _depths(nodes: Nodes, limit: int) -> NDArray:
    """How many tests each tree takes at most. Checks that they are trees, though they may share branches."""
    count, branches = len(nodes.tests), np.flatnonzero(nodes.tests != LEAF)
    require(all(len(column) == count for column in nodes[1:]), "the lists of the nodes differ in length")
    links = np.concatenate([nodes.roots, nodes.if_true[branches], nodes.if_false[branches]])
    require(len(nodes.roots) > 0 and bool(((links >= 0) & (links < count)).all()), "a tree lacks a node")
    require(bool((nodes.features[branches] >> 31 == 0).all()), "a node's feature is out of range")
    heights, level = np.zeros(count, int), 0
    while len(branches):  # those with a path of more than `level` tests
        level += 1
        check_limit(level, limit, "levels in a tree, which may have a cycle")
        heights[branches] = level
        branches = branches[np.maximum(heights[nodes.if_true[branches]], heights[nodes.if_false[branches]]) == level]
    return heights[nodes.roots]


def _without_equalities(nodes: Nodes) -> Nodes:
    """Each becomes `<=` and then `>=`."""
    count, is_unequal = len(nodes.tests), nodes.tests == UNEQUAL
    split = np.flatnonzero((nodes.tests == EQUAL) | is_unequal)
    links = np.where(is_unequal, [nodes.if_false, nodes.if_true], [nodes.if_true, nodes.if_false])
    columns = nodes.tests, nodes.features, nodes.thresholds, *links, nodes.nan_is_true & ~is_unequal
    nodes = Nodes(nodes.roots, *[np.concatenate([column, column[split]]) for column in columns])
    nodes.tests[split], nodes.tests[count:] = AT_MOST, AT_LEAST
    nodes.if_true[split] = count + np.arange(len(split))
    return nodes


def _below(limits: NDArray) -> NDArray:
    """`x < limit` is `x <= _below(limit)`."""
    return np.where(np.isneginf(limits), np.nan, np.nextafter(limits, -np.inf))


@np.errstate(over="ignore", under="ignore")
def _as_upper_limits(nodes: Nodes, dtype: DType) -> tuple[NDArray, NDArray, NDArray]:
    """Each test as `x <= limit` or `-x <= limit`: whether it negates, the limit, and the links if false and if true.

    NaN fails such a test, so one that NaN should pass becomes its opposite, with the branches swapped.
    """
    negates, thresholds = np.isin(nodes.tests, (AT_LEAST, GREATER)), nodes.thresholds.astype(dtype)
    limits = np.where(negates, -thresholds, thresholds)
    limits = np.where(np.isin(nodes.tests, (LESS, GREATER)), _below(limits), limits)
    limits = np.where(nodes.nan_is_true, np.where(np.isnan(limits), np.inf, _below(-limits)), limits)
    links = np.where(nodes.nan_is_true, [nodes.if_true, nodes.if_false], [nodes.if_false, nodes.if_true])
    return negates != nodes.nan_is_true, limits, links


def _vote_table(votes: Votes, node_count: int, combine: str) -> tuple[NDArray, tuple[NDArray, NDArray]]:
    """Each node's first vote, and the table. Its first vote changes nothing, and serves the leaves that have none."""
    kept = np.flatnonzero(votes.weights != NO_VOTE[combine])
    leaves, targets, weights = (column[kept[np.argsort(votes.leaves[kept], kind="stable")]] for column in votes[:3])
    voters, starts = np.unique(leaves, return_index=True)
    firsts, is_last = np.zeros(node_count, int), np.diff(leaves, append=-1) != 0
    firsts[voters] = starts + 1
    return firsts, (np.append(NO_VOTE[combine], weights), np.append(0, np.where(is_last, targets, ~targets)))


def combined_votes(x: Value, nodes: Nodes, votes: Votes, combine: str) -> Value:
    """For floats of shape (rows, features), the votes of the leaves that each row reaches, as (rows, targets)."""
    check_forest(nodes, votes)
    nodes = _without_equalities(nodes)
    negates, limits, links = _as_upper_limits(nodes, x.dtype)
    is_leaf = nodes.tests == LEAF
    keys, columns = np.unique(np.where(is_leaf, 0, 2 * nodes.features + negates), return_inverse=True)
    width = int(keys[-1]) // 2 + 1
    require(x.ndim == 2, "it takes a row or a matrix")
    require(x.shape[1] >= width, f"the trees test {width} features")
    first_votes, vote_table = _vote_table(votes, len(is_leaf), combine)
    # Each branch gets its own copies of its two children, side by side.
    listed = np.concatenate([nodes.roots, links.T[~is_leaf].ravel()])
    children, ends = len(nodes.roots) + 2 * (np.cumsum(~is_leaf) - 1), is_leaf[listed]
    node_table = (
        np.where(ends, np.nan, limits[listed]),
        columns[listed],
        np.where(ends, np.arange(len(listed)), children[listed]),
        np.where(ends, first_votes[listed], -1),
    )
    tables = Tables((1 - 2 * (keys % 2), keys // 2), node_table, vote_table, _depths(nodes, 2 * MAX_TREE_DEPTH))
    return Forest(x, tables, votes.target_count, combine)
