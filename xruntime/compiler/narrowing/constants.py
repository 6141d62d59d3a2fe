"""Work on the values that depend on constants alone, in NumPy, which gives every backend the same bits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from xruntime.compiler.folding import lasting_names
from xruntime.graph.dtypes import NDArray
from xruntime.graph.sizes import key, keys
from xruntime.graph.value import Constant, Value, in_order, size_of
from xruntime.graph.weight import Weight
from xruntime.primitives.checks import Check
from xruntime.primitives.maps import Iota
from xruntime.primitives.movement import Gather
from xruntime.primitives.views import Broadcast, with_shape


def is_fixed(value: Value) -> bool:
    """Whether it is the same on every call, and cannot fail."""
    seen, waiting = {value}, [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, (Check, Gather)) or not (value.operands or isinstance(value, (Constant, Iota))):
            return False
        if not all(isinstance(key(dim), int) for dim in value.sizes_used()):
            return False
        waiting += [operand for operand in value.operands if operand not in seen]
        seen.update(value.operands)
    return True


def array_of(value: Value) -> NDArray:
    """Of a value that `is_fixed`. Weights that have given up their arrays do not keep them again."""
    arrays: dict[Value, NDArray] = {}
    for part in in_order([value]):
        operands = [arrays[operand] for operand in part.operands]
        array = part.weight.peek() if isinstance(part, Constant) else part.reference(size_of, *operands)
        arrays[part] = np.asarray(array, part.dtype)
    return arrays[value]


def fixed_matrix(b: Value) -> Value | None:
    """If an operand of a matmul is one fixed matrix for the whole batch, and not empty: that matrix."""
    if isinstance(b, Broadcast) and keys(b.operands[0].shape[-2:]) == keys(b.shape[-2:]):
        b = b.operands[0]
    if not all(key(dim) == 1 for dim in b.shape[:-2]):
        return None
    b = with_shape(b, b.shape[-2:])
    return b if is_fixed(b) and size_of(b.size) else None


def prepared(function: Callable[..., Sequence[NDArray]], *values: Value) -> list[Value]:
    """What a function makes of fixed values. Later variants find it with the largest weight that it comes from."""
    weights = [value.weight for value in in_order(values) if isinstance(value, Constant)]
    cache = max(weights, key=lambda weight: math.prod(weight.shape)).derived if weights else {}
    name = function, *map(lasting_names(list(values), None).get, values)
    if name not in cache:
        with np.errstate(all="ignore"):
            cache[name] = [Weight(array, copy=False) for array in function(*map(array_of, values))]
    return list(map(Constant, cache[name]))
