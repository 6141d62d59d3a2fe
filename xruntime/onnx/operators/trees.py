"""The tree ensembles of ai.onnx.ml, which scikit-learn, XGBoost and LightGBM are exported as."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from xruntime import ops
from xruntime.graph.dtypes import FLOAT32, FLOAT64, INT64, NDArray
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.onnx.operators.forest import EQUAL, LEAF, MEMBER, Nodes, depths_of, leaves_reached
from xruntime.onnx.operators.forwarding import with_attributes_of
from xruntime.onnx.operators.layout import Integers
from xruntime.onnx.operators.ml import TRANSFORMS, as_rows, labelled
from xruntime.onnx.operators.recurrent import Texts
from xruntime.onnx.operators.table import checked_at_load, operator
from xruntime.primitives.maps import cast, constant

_TESTS = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "", "LEAF")
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")  # in the order of their numbers, as are the transforms
_NOTHING = np.empty(0, FLOAT32)


class _Votes(NamedTuple):
    """Each gives a weight to a target, from the leaf at some place among the nodes."""

    leaves: NDArray
    targets: NDArray
    weights: NDArray


def _totals(x: Value, nodes: Nodes, votes: _Votes, count: int, aggregate: str = "SUM") -> Value:
    """The votes of the leaves that each row reaches, combined for each of `count` targets. Without any, it is 0."""
    require(len(votes.leaves) == len(votes.targets) == len(votes.weights), "the lists of the leaves differ in length")
    require(bool(((votes.targets >= 0) & (votes.targets < count)).all()), f"a leaf names none of the {count} targets")
    x = as_rows(x if x.dtype is FLOAT64 else cast(x, FLOAT32))
    reached = leaves_reached(x, nodes)
    combine, nothing = {"MIN": (np.minimum, np.inf), "MAX": (np.maximum, -np.inf)}.get(aggregate, (np.add, 0))
    # Only the leaves that vote get a row of the table. All others share the last.
    voters, rows = np.unique(votes.leaves, return_inverse=True)
    table, row_of = (
        np.full((len(voters) + 1, count), nothing, x.dtype),
        np.full(len(nodes.tests), len(voters), np.int32),
    )
    combine.at(table, (rows, votes.targets), votes.weights)
    row_of[voters] = np.arange(len(voters))
    weights = ops.take(constant(table), ops.take(constant(row_of), reached), 0)
    if aggregate in ("MIN", "MAX"):
        best = (ops.min if aggregate == "MIN" else ops.max)(weights, 0)
        return ops.where(ops.equal(best, nothing), 0, best)
    return ops.mean(weights, 0) if aggregate == "AVERAGE" else ops.sum(weights, 0)


def _integers(*lists: Integers) -> list[NDArray]:
    return [np.array(numbers, INT64) for numbers in lists]


def _places(trees: NDArray, ids: NDArray, wanted_trees: NDArray, wanted_ids: NDArray) -> NDArray:
    """The place of each wanted pair of a tree and a node id, or -1."""
    require(len(wanted_trees) == len(wanted_ids), "the lists of trees and of node ids differ in length")
    keys, wanted = (trees << 32) + ids, (wanted_trees << 32) + wanted_ids
    order = np.argsort(keys)
    found = order[np.minimum(np.searchsorted(keys, wanted, sorter=order), len(keys) - 1)]
    return np.where(keys[found] == wanted, found, -1)


def _listed_nodes(
    *,
    nodes_treeids: Integers,
    nodes_nodeids: Integers,
    nodes_featureids: Integers,
    nodes_modes: Texts,
    nodes_truenodeids: Integers,
    nodes_falsenodeids: Integers,
    nodes_values: NDArray = _NOTHING,
    nodes_values_as_tensor: NDArray | None = None,
    nodes_missing_value_tracks_true: Integers = (),
    nodes_hitrates: NDArray | None = None,
    nodes_hitrates_as_tensor: NDArray | None = None,
) -> Nodes:
    """A tree's root is its first node."""
    trees, ids, features, *children = _integers(
        nodes_treeids, nodes_nodeids, nodes_featureids, nodes_truenodeids, nodes_falsenodeids
    )
    require(len(trees) == len(ids) > 0, "it needs a tree and an id for each node")
    require(set(nodes_modes) <= set(_TESTS) - {""}, "a node has an unknown mode")
    tests = np.array([_TESTS.index(mode) for mode in nodes_modes])
    thresholds = nodes_values if nodes_values_as_tensor is None else nodes_values_as_tensor.ravel()
    if_true, if_false = (_places(trees, ids, trees, child) for child in children)
    nan_is_true = np.array(nodes_missing_value_tracks_true or [0] * len(ids)) == 1
    return Nodes(np.unique(trees, return_index=True)[1], tests, features, thresholds, if_true, if_false, nan_is_true)


def _listed_votes(nodes: dict[str, Any], trees: Integers, ids: Integers, targets: Integers, weights: NDArray) -> _Votes:
    leaves = _places(*_integers(nodes["nodes_treeids"], nodes["nodes_nodeids"], trees, ids))
    require(bool((leaves >= 0).all()), "a weight names a node that no tree has")
    return _Votes(leaves, np.array(targets, INT64), weights.ravel())


@with_attributes_of(_listed_nodes)
def _check_listed_nodes(**nodes: Any) -> None:
    depths_of(_listed_nodes(**nodes))


@checked_at_load(_check_listed_nodes)
@operator("ai.onnx.ml.TreeEnsembleRegressor", aggregate_function=_AGGREGATES, post_transform=TRANSFORMS)
@with_attributes_of(_listed_nodes)
def tree_ensemble_regressor(
    x: Value,
    *,
    n_targets: int,
    target_treeids: Integers,
    target_nodeids: Integers,
    target_ids: Integers,
    target_weights: NDArray = _NOTHING,
    target_weights_as_tensor: NDArray | None = None,
    base_values: NDArray = _NOTHING,
    base_values_as_tensor: NDArray | None = None,
    aggregate_function: str = "SUM",
    post_transform: str = "NONE",
    **nodes: Any,
) -> Value:
    weights = target_weights if target_weights_as_tensor is None else target_weights_as_tensor
    base = base_values if base_values_as_tensor is None else base_values_as_tensor
    votes = _listed_votes(nodes, target_treeids, target_nodeids, target_ids, weights)
    totals = _totals(x, _listed_nodes(**nodes), votes, n_targets, aggregate_function)
    return cast(TRANSFORMS[post_transform](totals + constant(base) if base.size else totals), FLOAT32)


@checked_at_load(_check_listed_nodes)
@operator("ai.onnx.ml.TreeEnsembleClassifier", post_transform=TRANSFORMS)
@with_attributes_of(_listed_nodes)
def tree_ensemble_classifier(
    x: Value,
    *,
    class_treeids: Integers,
    class_nodeids: Integers,
    class_ids: Integers,
    classlabels_int64s: Integers = (0, 1),
    class_weights: NDArray = _NOTHING,
    class_weights_as_tensor: NDArray | None = None,
    base_values: NDArray = _NOTHING,
    base_values_as_tensor: NDArray | None = None,
    post_transform: str = "NONE",
    **nodes: Any,
) -> list[Value]:
    weights = class_weights if class_weights_as_tensor is None else class_weights_as_tensor
    base = base_values if base_values_as_tensor is None else base_values_as_tensor
    votes, count = _listed_votes(nodes, class_treeids, class_nodeids, class_ids, weights), len(classlabels_int64s)
    if count == 2 and len(set(class_ids)) == 1:  # the one score is that of the second class
        score = _totals(x, _listed_nodes(**nodes), votes._replace(targets=0 * votes.targets), 1)
        score = score + constant(base[-1]) if base.size else score
        is_probability = post_transform == "NONE" and bool((weights >= 0).all())
        scores = ops.concatenate([1 - score if is_probability else -score, score], 1)
    else:
        scores = _totals(x, _listed_nodes(**nodes), votes, count)
        scores = scores + constant(base) if base.size else scores
    return [labelled(scores, classlabels_int64s), cast(TRANSFORMS[post_transform](scores), FLOAT32)]


def _indexed_nodes(
    *,
    tree_roots: Integers,
    nodes_featureids: Integers,
    nodes_modes: NDArray,
    nodes_splits: NDArray,
    nodes_truenodeids: Integers,
    nodes_trueleafs: Integers,
    nodes_falsenodeids: Integers,
    nodes_falseleafs: Integers,
    leaf_weights: NDArray,
    nodes_missing_value_tracks_true: Integers = (),
    membership_values: NDArray = _NOTHING,
    nodes_hitrates: NDArray | None = None,
) -> Nodes:
    """The leaves come first, then the branches, then a chain of equalities for each test of membership."""
    leaves, tests = leaf_weights.size, nodes_modes.astype(INT64).ravel()
    require(bool(((tests >= 0) & (tests < LEAF)).all()), "a node has an unknown mode")
    links = [
        np.where(np.array(is_leaf, bool), np.where(ids < leaves, ids, -1), np.where(ids < 0, -1, ids + leaves))
        for ids, is_leaf in zip(
            _integers(nodes_truenodeids, nodes_falsenodeids), (nodes_trueleafs, nodes_falseleafs), strict=True
        )
    ]
    nan_is_true = np.array(nodes_missing_value_tracks_true or [0] * len(tests)) == 1
    columns = [tests, np.array(nodes_featureids, INT64), nodes_splits.ravel(), *links, nan_is_true]
    columns = [np.pad(column, (leaves, 0), constant_values=LEAF * (column is tests)) for column in columns]
    return _without_membership(Nodes(np.array(tree_roots, INT64) + leaves, *columns), membership_values.ravel())


def _without_membership(nodes: Nodes, members: NDArray) -> Nodes:
    """`members` has the set of each such test in turn, with a NaN after each."""
    sets = np.flatnonzero(nodes.tests == MEMBER)
    ends = np.flatnonzero(np.isnan(members))
    require(len(ends) == len(sets), "membership_values does not hold one set for each test of membership")
    if not len(sets):
        return nodes
    # Each member gets a copy of its node. The NaN equals nothing, and so leads on to the node's false branch.
    members, count = members[: ends[-1] + 1], len(nodes.tests)
    copied = np.concatenate([np.arange(count), np.repeat(sets, np.diff(ends, prepend=-1))])
    tests, features, thresholds, if_true, if_false, nan_is_true = (column[copied] for column in nodes[1:])
    tests[tests == MEMBER], thresholds[sets], thresholds[count:] = EQUAL, np.nan, members
    if_false[count:] = np.where(np.isnan(members), if_false[count:], np.arange(count, len(copied)) + 1)
    if_false[sets] = count + np.concatenate([[0], ends[:-1] + 1])
    return Nodes(nodes.roots, tests, features, thresholds, if_true, if_false, nan_is_true)


@with_attributes_of(_indexed_nodes)
def _check_indexed_nodes(**nodes: Any) -> None:
    depths_of(_indexed_nodes(**nodes))


@checked_at_load(_check_indexed_nodes)
@operator("ai.onnx.ml.TreeEnsemble", aggregate_function=range(4), post_transform=range(len(TRANSFORMS)))
@with_attributes_of(_indexed_nodes)
def tree_ensemble(
    x: Value,
    *,
    n_targets: int,
    leaf_targetids: Integers,
    aggregate_function: int = 1,
    post_transform: int = 0,
    **nodes: Any,
) -> Value:
    weights = nodes["leaf_weights"].ravel()
    votes = _Votes(np.arange(len(weights)), np.array(leaf_targetids, INT64), weights)
    totals = _totals(x, _indexed_nodes(**nodes), votes, n_targets, _AGGREGATES[aggregate_function])
    return list(TRANSFORMS.values())[post_transform](totals)
