"""A classifier's results as Python objects. Only the loader adds these operators, and only to make outputs."""

from __future__ import annotations

import functools
import itertools

from xruntime.graph.dtypes import FLOAT32, INT64, OBJECT, NDArray
from xruntime.graph.node import MAPS_OF_LABELS, STRING_LABELS
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.onnx.operators.ml.basic import as_rows
from xruntime.onnx.operators.table import Integers, Texts, operator
from xruntime.primitives.callback import call_numpy
from xruntime.primitives.known import boxed
from xruntime.primitives.maps import cast


@operator(STRING_LABELS, 0)
def strings(places: Value, *, labels: Texts) -> Value:
    require(places.dtype is INT64, "it takes places among the labels")
    lookup = functools.partial(_looked_up, boxed(labels, (len(labels),)))
    return call_numpy(lookup, [places], (places.shape, OBJECT), is_pure=False)[0]


def _looked_up(labels: NDArray, places: NDArray) -> list[NDArray]:
    return [labels[places.ravel()].reshape(places.shape)]


@operator(MAPS_OF_LABELS, 0)
def zip_map(scores: Value, *, labels: Texts | Integers) -> Value:
    """A dict for each row."""
    scores = as_rows(cast(scores, FLOAT32))
    require(scores.ndim == 2, "it takes a row or a matrix")
    require(scores.shape[1] == len(labels), f"it needs one score for each of {len(labels)} labels")
    return call_numpy(functools.partial(_zipped, labels), [scores], (scores.shape[:1], OBJECT), is_pure=False)[0]


def _zipped(labels: Texts | Integers, scores: NDArray) -> list[NDArray]:
    return [boxed(map(dict, map(zip, itertools.repeat(labels), scores.tolist())), scores.shape[:1])]
