"""The tree ensembles of ai.onnx.ml, which scikit-learn, XGBoost and LightGBM are exported as."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from xruntime import ops
from xruntime.graph.dtypes import FLOAT32, FLOAT64, INT64, NDArray
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.onnx.operators.ml.basic import TRANSFORMS, as_rows, labelled
from xruntime.onnx.operators.ml.forest import EQUAL, LEAF, MEMBER, Nodes, Votes, check_forest, combined_votes
from xruntime.onnx.operators.table import Integers, Texts, checked_at_load, operator, with_attributes_of
from xruntime.primitives.forest import NO_VOTE
from xruntime.primitives.maps import cast, constant

_TESTS = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "", "LEAF")
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")  # in the order of their numbers, as are the transforms
_TWO_CLASSES = (0, 1)
_NOTHING = np.empty(0, FLOAT32)


def _totals(x: Value, nodes: Nodes, votes: Votes, aggregate: str = "SUM") -> Value:
    """The votes of the leaves that each row reaches, combined for each target. Without any, it is 0."""
    x = as_rows(x if x.dtype is FLOAT64 else cast(x, FLOAT32))
    if aggregate in ("MIN", "MAX"):
        best = combined_votes(x, nodes, votes, aggregate.lower())
        return ops.where(ops.equal(best, NO_VOTE[aggregate.lower()]), 0, best)
    sums = combined_votes(x, nodes, votes, "sum")
    return sums / len(nodes.roots) if aggregate == "AVERAGE" else sums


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


def _listed_votes(
    nodes: dict[str, Any], trees: Integers, ids: Integers, targets: Integers, weights: NDArray, count: int
) -> Votes:
    leaves = _places(*_integers(nodes["nodes_treeids"], nodes["nodes_nodeids"], trees, ids))
    return Votes(leaves, np.array(targets, INT64), weights.ravel(), count)


@with_attributes_of(_listed_nodes)
def _regressor(
    *,
    n_targets: int,
    target_treeids: Integers,
    target_nodeids: Integers,
    target_ids: Integers,
    target_weights: NDArray = _NOTHING,
    target_weights_as_tensor: NDArray | None = None,
    **nodes: Any,
) -> tuple[Nodes, Votes]:
    weights = target_weights if target_weights_as_tensor is None else target_weights_as_tensor
    return _listed_nodes(**nodes), _listed_votes(nodes, target_treeids, target_nodeids, target_ids, weights, n_targets)


def _checking(read: Callable[..., tuple[Nodes, Votes]]) -> Callable[..., None]:
    @with_attributes_of(read)
    def check(**attributes: Any) -> None:
        check_forest(*read(**attributes))

    return check


@checked_at_load(_checking(_regressor))
@operator("ai.onnx.ml.TreeEnsembleRegressor", aggregate_function=_AGGREGATES, post_transform=TRANSFORMS)
@with_attributes_of(_regressor)
def tree_ensemble_regressor(
    x: Value,
    *,
    base_values: NDArray = _NOTHING,
    base_values_as_tensor: NDArray | None = None,
    aggregate_function: str = "SUM",
    post_transform: str = "NONE",
    **trees: Any,
) -> Value:
    base = base_values if base_values_as_tensor is None else base_values_as_tensor
    totals = _totals(x, *_regressor(**trees), aggregate_function)
    return cast(TRANSFORMS[post_transform](totals + constant(base) if base.size else totals), FLOAT32)


@with_attributes_of(_listed_nodes)
def _classifier(
    *,
    class_treeids: Integers,
    class_nodeids: Integers,
    class_ids: Integers,
    classlabels_int64s: Integers = _TWO_CLASSES,
    class_weights: NDArray = _NOTHING,
    class_weights_as_tensor: NDArray | None = None,
    **nodes: Any,
) -> tuple[Nodes, Votes]:
    weights, count = (
        class_weights if class_weights_as_tensor is None else class_weights_as_tensor,
        len(classlabels_int64s),
    )
    if count == 2 and len(set(class_ids)) == 1:  # the one score is that of the second class
        class_ids, count = (0,) * len(class_ids), 1
    return _listed_nodes(**nodes), _listed_votes(nodes, class_treeids, class_nodeids, class_ids, weights, count)


@checked_at_load(_checking(_classifier))
@operator("ai.onnx.ml.TreeEnsembleClassifier", post_transform=TRANSFORMS)
@with_attributes_of(_classifier)
def tree_ensemble_classifier(
    x: Value,
    *,
    base_values: NDArray = _NOTHING,
    base_values_as_tensor: NDArray | None = None,
    post_transform: str = "NONE",
    **trees: Any,
) -> list[Value]:
    base = base_values if base_values_as_tensor is None else base_values_as_tensor
    (nodes, votes), labels = _classifier(**trees), trees.get("classlabels_int64s", _TWO_CLASSES)
    scores = _totals(x, nodes, votes)
    if votes.target_count < len(labels):
        score = scores + constant(base[-1]) if base.size else scores
        is_probability = post_transform == "NONE" and bool((votes.weights >= 0).all())
        scores = ops.concatenate([1 - score if is_probability else -score, score], 1)
    elif base.size:
        scores = scores + constant(base)
    return [labelled(scores, labels), cast(TRANSFORMS[post_transform](scores), FLOAT32)]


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
def _ensemble(*, n_targets: int, leaf_targetids: Integers, **nodes: Any) -> tuple[Nodes, Votes]:
    weights = nodes["leaf_weights"].ravel()
    return _indexed_nodes(**nodes), Votes(np.arange(len(weights)), np.array(leaf_targetids, INT64), weights, n_targets)


@checked_at_load(_checking(_ensemble))
@operator("ai.onnx.ml.TreeEnsemble", aggregate_function=range(4), post_transform=range(len(TRANSFORMS)))
@with_attributes_of(_ensemble)
def tree_ensemble(x: Value, *, aggregate_function: int = 1, post_transform: int = 0, **trees: Any) -> Value:
    totals = _totals(x, *_ensemble(**trees), _AGGREGATES[aggregate_function])
    return list(TRANSFORMS.values())[post_transform](totals)
