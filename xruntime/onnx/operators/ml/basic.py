"""The operators of ai.onnx.ml that scikit-learn's scalers, encoders, linear models and MLPs use."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from xruntime import ops
from xruntime.errors import DomainError
from xruntime.graph.dtypes import FLOAT32, FLOATS, INT64, NDArray
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.onnx.operators.layout import flatten
from xruntime.onnx.operators.normalization import divide_unless_zero, lp_normalization
from xruntime.onnx.operators.table import Integers, operator
from xruntime.primitives.checks import refuse
from xruntime.primitives.maps import cast, constant
from xruntime.primitives.views import flat


def _softmax_of_nonzeros(x: Value) -> Value:
    return ops.softmax(ops.where(abs(x) > 1e-7, x, -math.inf))


TRANSFORMS: dict[str, Callable[..., Value]] = {
    "NONE": lambda x: x,
    "SOFTMAX": ops.softmax,
    "LOGISTIC": ops.sigmoid,
    "SOFTMAX_ZERO": _softmax_of_nonzeros,
}


def labelled(scores: Value, labels: Integers) -> Value:
    """The label of each row's first highest score."""
    return ops.take(constant(labels, INT64), ops.argmax(scores, -1))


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


@operator("ai.onnx.ml.OneHotEncoder")
def one_hot_encoder(x: Value, *, cats_int64s: Integers, zeros: int = 1) -> Value:
    matches = ops.equal(cast(x, INT64)[..., None], constant(cats_int64s, INT64))
    if not zeros:
        refuse(~ops.any(matches, -1), DomainError, "a value is in no category")
    return cast(matches, FLOAT32)


@operator("ai.onnx.ml.LabelEncoder", 2)
def label_encoder(
    x: Value,
    *,
    keys_floats: NDArray | None = None,
    keys_int64s: Integers | None = None,
    keys_tensor: NDArray | None = None,
    values_floats: NDArray | None = None,
    values_int64s: Integers | None = None,
    values_tensor: NDArray | None = None,
    default_float: float = -0.0,
    default_int64: int = -1,
    default_string: str = "",
    default_tensor: NDArray | None = None,
) -> Value:
    keys, values = _given(keys_floats, keys_int64s, keys_tensor), _given(values_floats, values_int64s, values_tensor)
    require(len(keys) == len(values) > 0, "it takes one value for each key")
    default = default_float if values.dtype in FLOATS else default_int64
    order = np.argsort(keys, kind="stable")
    sorted_keys = constant(keys[order], x.dtype)
    place = ops.minimum(ops.searchsorted(sorted_keys, x), len(keys) - 1)
    nearest = ops.take(sorted_keys, place)
    found = ops.equal(nearest, x) | (ops.isnan(nearest) & ops.isnan(x))
    otherwise = constant(default if default_tensor is None else default_tensor.item(), values.dtype)
    return ops.where(found, ops.take(constant(values[order]), place), otherwise)


def _given(*forms: NDArray | Integers | None) -> NDArray:
    """An attribute that has one name for each of its types."""
    return np.ravel(next((form for form in forms if form is not None), ()))


@operator("ai.onnx.ml.FeatureVectorizer")
def feature_vectorizer(*parts: Value, inputdimensions: Integers) -> Value:
    """Each part is cut to its width, or padded with zeros."""
    columns = []
    for part, width in zip(parts, inputdimensions, strict=True):
        rows = flatten(cast(as_rows(part), FLOAT32))[:, :width]
        columns.append(ops.pad(rows, [(0, 0), (0, width - rows.shape[1])]))
    return ops.concatenate(columns, 1)


@operator("ai.onnx.ml.ArrayFeatureExtractor")
def array_feature_extractor(x: Value, indices: Value) -> Value:
    return ops.take(as_rows(x), flat(indices), -1)


def as_rows(x: Value) -> Value:
    return x[None] if x.ndim == 1 else x


def _scores(x: Value, coefficients: NDArray, intercepts: NDArray | float, count: int) -> Value:
    weights = constant(coefficients.reshape(count, -1).T)
    return cast(as_rows(x), FLOAT32) @ weights + constant(intercepts, FLOAT32)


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


@operator("ai.onnx.ml.LinearClassifier", post_transform=TRANSFORMS)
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
    return [labelled(scores, classlabels_ints), TRANSFORMS[post_transform](scores)]
