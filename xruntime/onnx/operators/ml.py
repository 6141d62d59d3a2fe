"""The operators of ai.onnx.ml that scikit-learn's scalers, imputers, linear models and MLPs use."""

from __future__ import annotations

import math
from collections.abc import Callable

from xruntime import ops
from xruntime.graph.dtypes import FLOAT32, FLOATS, INT64, NDArray
from xruntime.graph.value import Value
from xruntime.onnx.operators.layout import Integers
from xruntime.onnx.operators.normalization import divide_unless_zero, lp_normalization
from xruntime.onnx.operators.table import operator
from xruntime.primitives.maps import cast, constant
from xruntime.primitives.views import flat

_TRANSFORMS: dict[str, Callable[..., Value]] = {"NONE": lambda x: x, "LOGISTIC": ops.sigmoid, "SOFTMAX": ops.softmax}


@operator("ai.onnx.ml.Scaler")
def scaler(x: Value, *, offset: NDArray | float = 0.0, scale: NDArray | float = 1.0) -> Value:
    return cast((x - constant(offset, FLOAT32)) * constant(scale, FLOAT32), FLOAT32)


@operator("ai.onnx.ml.Normalizer", norm=("MAX", "L1", "L2"))
def normalizer(x: Value, *, norm: str = "MAX") -> Value:
    x = cast(x, FLOAT32)
    if norm == "MAX":
        return divide_unless_zero(x, ops.max(x, -1, keepdims=True))
    return lp_normalization(x, p=1 if norm == "L1" else 2)


@operator("ai.onnx.ml.Binarizer")
def binarizer(x: Value, *, threshold: float = 0.0) -> Value:
    return cast(x > threshold, x.dtype)


@operator("ai.onnx.ml.Imputer")
def imputer(
    x: Value,
    *,
    imputed_value_floats: NDArray | Integers = (),
    imputed_value_int64s: Integers = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Value:
    if x.dtype not in FLOATS:
        return ops.where(ops.equal(x, replaced_value_int64), constant(imputed_value_int64s, x.dtype), x)
    missing = ops.isnan(x) if math.isnan(replaced_value_float) else ops.equal(x, replaced_value_float)
    return ops.where(missing, constant(imputed_value_floats, x.dtype), x)


@operator("ai.onnx.ml.ArrayFeatureExtractor")
def array_feature_extractor(x: Value, indices: Value) -> Value:
    return ops.take(_rows(x), flat(indices), -1)


def _rows(x: Value) -> Value:
    return x[None] if x.ndim == 1 else x


def _scores(x: Value, coefficients: NDArray, intercepts: NDArray | float, count: int) -> Value:
    weights = constant(coefficients.reshape(count, -1).T)
    return cast(_rows(x), FLOAT32) @ weights + constant(intercepts, FLOAT32)


@operator("ai.onnx.ml.LinearRegressor", post_transform=("NONE",))
def linear_regressor(
    x: Value,
    *,
    coefficients: NDArray,
    intercepts: NDArray | float = 0.0,
    targets: int = 1,
    post_transform: str = "NONE",
) -> Value:
    return _scores(x, coefficients, intercepts, targets)


@operator("ai.onnx.ml.LinearClassifier", post_transform=_TRANSFORMS)
def linear_classifier(
    x: Value,
    *,
    coefficients: NDArray,
    intercepts: NDArray,
    classlabels_ints: Integers = (0, 1),
    multi_class: int = 0,
    post_transform: str = "NONE",
) -> list[Value]:
    scores = _scores(x, coefficients, intercepts, len(intercepts))
    labels = constant(classlabels_ints, INT64)
    return [ops.take(labels, ops.argmax(scores, -1)), _TRANSFORMS[post_transform](scores)]
