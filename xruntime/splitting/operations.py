"""The functions and methods that a region may hold: those that fuse. NumPy does the others as well as we would."""

from __future__ import annotations

import enum
import functools
import sys
from types import BuiltinMethodType
from typing import Any, NamedTuple

import numpy as np

from xruntime.graph.registry import OPS
from xruntime.splitting import costs


class Kind(enum.Enum):
    CONSTANT = enum.auto()  # also a library's, such as `np.pi`
    NAME = enum.auto()
    MEMBER = enum.auto()  # `self.w` or `weights["w"]`, which is read before the native call
    SIZE = enum.auto()  # `len(x)`, `x.shape`, `x.dtype`
    VIEW = enum.auto()  # may share memory with its first argument
    ELEMENTWISE = enum.auto()
    REDUCTION = enum.auto()
    NEW_ARRAY = enum.auto()  # any other function whose result shares no memory
    GATHER = enum.auto()  # indexing with NumPy's integers
    SELECTION = enum.auto()  # `x[mask]`


class Operation(NamedTuple):
    kind: Kind
    overhead_ns: int = 0
    passes: int = 0  # that NumPy makes over memory
    most_arguments: int = 0  # by position. Later ones include `out`
    refuses_empty: bool = False


OPERATOR = Operation(Kind.ELEMENTWISE, costs.UFUNC_NS, 1)
PRODUCT = Operation(Kind.NEW_ARRAY, costs.UFUNC_NS, 1, 2)
SUBSCRIPT = Operation(Kind.VIEW, costs.VIEW_NS)
ATTRIBUTES = dict.fromkeys(["T", "mT"], SUBSCRIPT) | dict.fromkeys(
    ["shape", "size", "ndim", "dtype"], Operation(Kind.SIZE)
)
# Other keywords write, or may give an argument back.
KEYWORDS = frozenset(
    {"axis", "axes", "keepdims", "dtype", "ddof", "ord", "k", "shift", "min", "max", "a_min", "a_max", "mode"}
    | {"constant_values", "nan", "posinf", "neginf", "endpoint", "num", "rtol", "atol", "optimize", "initial", "eps"}
)
_REFUSE_EMPTY = frozenset({"max", "min", "amax", "amin", "argmax", "argmin", "ptp", "linalg.norm"})


def _table(*rows: tuple[str, Kind, int, int, int]) -> dict[str, Operation]:
    return {
        name: Operation(kind, overhead_ns, passes, most_arguments, name in _REFUSE_EMPTY)
        for names, kind, overhead_ns, passes, most_arguments in rows
        for name in names.split()
    }


METHODS = _table(
    ("sum prod max min any all", Kind.REDUCTION, costs.REDUCTION_NS, 1, 1),
    ("argmax argmin", Kind.REDUCTION, costs.UFUNC_NS, 1, 1),
    ("mean", Kind.REDUCTION, costs.WRAPPED_NS, 1, 1),
    ("var std", Kind.REDUCTION, 3 * costs.WRAPPED_NS, 4, 1),
    ("astype", Kind.ELEMENTWISE, costs.UFUNC_NS, 1, 1),
    ("copy", Kind.ELEMENTWISE, costs.VIEW_NS, 1, 0),
    ("clip", Kind.ELEMENTWISE, costs.REDUCTION_NS, 1, 2),
    ("dot", Kind.NEW_ARRAY, costs.UFUNC_NS, 1, 1),
    ("flatten", Kind.NEW_ARRAY, costs.UFUNC_NS, 1, 0),
    ("reshape transpose swapaxes squeeze", Kind.VIEW, costs.VIEW_NS, 0, 16),
    ("ravel", Kind.VIEW, costs.VIEW_NS, 0, 0),
    ("round", Kind.VIEW, costs.UFUNC_NS, 1, 1),  # some versions of NumPy give integers back as they are
)
_FUNCTIONS = _table(
    ("sum prod max min amax amin any all", Kind.REDUCTION, costs.WRAPPED_NS, 1, 2),
    ("argmax argmin count_nonzero", Kind.REDUCTION, costs.REDUCTION_NS, 1, 2),
    ("mean", Kind.REDUCTION, costs.WRAPPED_NS, 1, 2),
    ("var std nansum ptp allclose", Kind.REDUCTION, 3 * costs.WRAPPED_NS, 3, 2),
    ("linalg.norm", Kind.REDUCTION, costs.REDUCTION_NS, 2, 3),
    ("where", Kind.ELEMENTWISE, costs.REDUCTION_NS, 1, 3),
    ("clip", Kind.ELEMENTWISE, costs.WRAPPED_NS, 1, 3),
    ("copy", Kind.ELEMENTWISE, costs.UFUNC_NS, 1, 1),
    ("nan_to_num sinc", Kind.ELEMENTWISE, costs.WRAPPED_NS, 3, 1),
    ("isclose polyval", Kind.ELEMENTWISE, 3 * costs.WRAPPED_NS, 3, 2),
    ("dot matmul vecdot inner", Kind.NEW_ARRAY, costs.UFUNC_NS, 1, 2),
    ("outer", Kind.NEW_ARRAY, costs.REDUCTION_NS, 1, 2),
    ("concatenate stack hstack vstack column_stack triu tril", Kind.NEW_ARRAY, costs.REDUCTION_NS, 1, 2),
    ("roll pad cross", Kind.NEW_ARRAY, costs.REDUCTION_NS, 1, 3),
    ("einsum", Kind.NEW_ARRAY, costs.WRAPPED_NS, 1, 8),
    ("diff", Kind.NEW_ARRAY, costs.REDUCTION_NS, 1, 1),
    ("reshape transpose swapaxes moveaxis squeeze expand_dims flip fliplr flipud", Kind.VIEW, costs.UFUNC_NS, 0, 3),
    ("ravel", Kind.VIEW, costs.UFUNC_NS, 0, 1),
    ("asarray", Kind.VIEW, costs.SCALAR_NS, 0, 2),
    ("round", Kind.VIEW, costs.REDUCTION_NS, 1, 2),
)
_OWN_FUNCTIONS = _table(
    ("erf erfc rsqrt relu sigmoid expit silu softplus hardswish gelu", Kind.ELEMENTWISE, costs.WRAPPED_NS, 2, 1),
    ("softmax log_softmax logsumexp layer_norm rms_norm", Kind.NEW_ARRAY, costs.WRAPPED_NS, 4, 3),
)


def operation_of(function: Any) -> Operation | None:
    if type(function) is np.ufunc and function.signature is None:
        is_known = function.nout == 1 and function.__name__ in OPS and _is_from_a_library(function)
        return OPERATOR._replace(most_arguments=function.nin) if is_known else None
    if type(function) is BuiltinMethodType and function.__name__ == "outer" and operation_of(function.__self__):
        return PRODUCT
    return _by_identity().get(id(function))


def _is_from_a_library(ufunc: np.ufunc) -> bool:
    return any(getattr(sys.modules.get(module), ufunc.__name__, None) is ufunc for module in ("numpy", "scipy.special"))


@functools.cache
def _by_identity() -> dict[int, Operation]:
    table = {id(abs): OPERATOR._replace(most_arguments=1), id(len): Operation(Kind.SIZE, most_arguments=1)}
    table |= {id(functools.reduce(getattr, name.split("."), np)): row for name, row in _FUNCTIONS.items()}
    return table | {id(OPS[name]): row for name, row in _OWN_FUNCTIONS.items()}
