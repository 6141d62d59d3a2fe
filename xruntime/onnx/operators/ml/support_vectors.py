"""The support vector machines of ai.onnx.ml. They work in float64, since their sums cancel heavily."""

from __future__ import annotations

import functools
import itertools

import numpy as np

from xruntime import ops
from xruntime.graph.dtypes import FLOAT32, FLOAT64, NDArray
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.onnx.operators.ml.basic import TRANSFORMS, as_rows, labelled
from xruntime.onnx.operators.table import Integers, operator
from xruntime.primitives.callback import call_numpy, task
from xruntime.primitives.maps import cast, constant

_KERNELS = ("LINEAR", "POLY", "RBF", "SIGMOID")
_NO_PARAMETERS = np.zeros(3, FLOAT32)


def _similarities(x: Value, vectors: NDArray, count: int, kernel: str, parameters: NDArray) -> Value:
    """The kernel of each row with each of `count` vectors."""
    require(count > 0 and vectors.size % count == 0, f"{vectors.size} numbers are not {count} vectors")
    require(len(parameters) == 3, "kernel_params holds gamma, coef0 and the degree")
    (gamma, offset, degree), columns = parameters.tolist(), vectors.astype(FLOAT64).reshape(count, -1).T
    x = cast(as_rows(x), FLOAT64)
    products = x @ constant(columns)
    if kernel == "RBF":
        squares = ops.sum(x * x, -1, keepdims=True) + constant((columns * columns).sum(0))
        return ops.exp(-gamma * (squares - 2 * products))
    if kernel == "POLY":
        return ops.power(gamma * products + offset, degree)
    return ops.tanh(gamma * products + offset) if kernel == "SIGMOID" else products


@operator("ai.onnx.ml.SVMRegressor", kernel_type=_KERNELS, post_transform=("NONE",))
def svm_regressor(
    x: Value,
    *,
    coefficients: NDArray,
    rho: NDArray,
    support_vectors: NDArray = _NO_PARAMETERS,
    n_supports: int = 0,
    kernel_type: str = "LINEAR",
    kernel_params: NDArray = _NO_PARAMETERS,
    one_class: int = 0,
    post_transform: str = "NONE",
) -> Value:
    if n_supports:
        x = _similarities(x, support_vectors, n_supports, kernel_type, kernel_params)
    score = cast(as_rows(x), FLOAT64) @ constant(coefficients[:, None], FLOAT64) + constant(rho[0])
    return cast(ops.where(score > 0, 1, -1) if one_class else score, FLOAT32)


@operator("ai.onnx.ml.SVMClassifier", kernel_type=_KERNELS, post_transform=TRANSFORMS)
def svm_classifier(
    x: Value,
    *,
    coefficients: NDArray,
    rho: NDArray,
    support_vectors: NDArray,
    vectors_per_class: Integers,
    classlabels_ints: Integers = (0, 1),
    kernel_type: str = "LINEAR",
    kernel_params: NDArray = _NO_PARAMETERS,
    prob_a: NDArray | None = None,
    prob_b: NDArray | None = None,
    post_transform: str = "NONE",
) -> list[Value]:
    """Each pair of classes has a score, and a positive one is a vote for the first of the two."""
    classes, count = len(classlabels_ints), sum(vectors_per_class)
    fits = len(vectors_per_class) == classes > 1 and len(rho) == classes * (classes - 1) // 2
    require(fits and coefficients.size == (classes - 1) * count, f"the attributes do not fit {classes} classes")
    pairs, owners = list(itertools.combinations(range(classes), 2)), np.repeat(np.arange(classes), vectors_per_class)
    duals = coefficients.reshape(classes - 1, count)
    weights = np.stack([duals[j - 1] * (owners == i) + duals[i] * (owners == j) for i, j in pairs], 1)
    similarities = _similarities(x, support_vectors, count, kernel_type, kernel_params)
    scores = similarities @ constant(weights, FLOAT64) + constant(rho)
    first, second = np.eye(classes, dtype=FLOAT32)[np.transpose(pairs)]
    votes = cast(scores > 0, FLOAT32) @ constant(first - second) + constant(second.sum(0))
    if prob_a is not None and prob_b is not None and prob_a.size:
        wins = ops.clip(ops.sigmoid(-(scores * constant(prob_a) + constant(prob_b))), 1e-7, 1 - 1e-7)
        (scores,) = call_numpy(functools.partial(_coupled, classes), [wins], ((scores.shape[0], classes), FLOAT64))
    elif classes == 2:
        scores = ops.concatenate([-scores, scores], 1)
    return [labelled(votes, classlabels_ints), cast(TRANSFORMS[post_transform](scores), FLOAT32)]


@task
def _coupled(classes: int, wins: NDArray) -> list[NDArray]:
    """Each class's probability, from that of the first class of each pair winning it.

    This is Wu, Lin and Weng's second method, and it stops where LIBSVM does, since the last digits depend on that.
    """
    beats, (first, second) = np.zeros((len(wins), classes, classes)), np.triu_indices(classes, 1)
    beats[:, first, second], beats[:, second, first] = wins, 1 - wins
    form = np.eye(classes) * (beats * beats).sum(1, keepdims=True) - beats * beats.mT
    estimate = np.full((len(wins), classes), 1 / classes)

    def gaps() -> NDArray:
        gradient = np.einsum("rij,rj->ri", form, estimate)
        return np.asarray(np.vecdot(estimate, gradient)[:, None] - gradient)

    for _ in range(100):
        moving = abs(gaps()).max(1) >= 0.005 / classes
        if not moving.any():
            break
        for index in range(classes):
            estimate[:, index] += moving * gaps()[:, index] / form[:, index, index]
            estimate /= estimate.sum(1, keepdims=True)
    return [estimate]
