"""Constant folding: what depends on constants alone is worked out once, and shared by all variants.

Only the last values of such a computation are kept. Each has a name made from the weights and ops that lead to it,
under which a later variant finds it again without computing anything.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from xruntime._native import BufferKind
from xruntime.compiler.rewriting import duplicate, rewrite
from xruntime.compiler.simplify import merge_equal
from xruntime.graph.dtypes import DType, NDArray
from xruntime.graph.sizes import key, keys
from xruntime.graph.value import Constant, Value, in_order, size_of
from xruntime.graph.weight import Weight
from xruntime.primitives.checks import Check
from xruntime.primitives.maps import Iota, Map
from xruntime.primitives.movement import Gather
from xruntime.primitives.step import StepValue
from xruntime.primitives.views import Reshape, Transpose, View, split_views, viewed_if_possible
from xruntime.program.layout import Storage, dense_layout

# A result may have as many elements as the constants that it comes from, or else this many. Anything larger, such
# as a broadcast, is cheaper to compute on each call than to keep and read.
SMALL = 4096
_MOST_GROWTH = 64  # of the values on the way to a result, over that limit
_MOST_COPIED_BY_NUMPY = 1 << 19

_folded: WeakValueDictionary[Hashable, Weight] = WeakValueDictionary()


class Evaluator(NamedTuple):
    name: Hashable  # differs wherever its bits could
    run: Callable[[list[Value]], list[NDArray] | None]  # None if a step refuses its data


class _Fixed(NamedTuple):
    """What is known of a value that is the same on every call."""

    sources: int  # about how many elements of constants it comes from
    largest: int  # elements in any value on the way


def fold_constants(roots: list[Value], evaluator: Evaluator) -> list[Value]:
    order = in_order(roots)
    fixed = _find_fixed(order)
    results = _last_foldable(roots, order, fixed)
    if not results:
        return roots
    names = lasting_names(results, evaluator.name)
    weights = {value: _folded.get(names[value]) for value in results}
    for value in results:
        # One at a time, so that few large arrays are alive at once.
        if weights[value] is None and (weight := _evaluate(value, evaluator)):
            weights[value] = _folded[names[value]] = weight

    def replace(value: Value) -> Value:
        weight = weights.get(value)
        if weight is None:
            return value
        constant = Constant(weight)
        constant.origin = value.origin
        return constant

    return merge_equal(rewrite(roots, replace, order))


def _find_fixed(order: list[Value]) -> dict[Value, _Fixed]:
    fixed: dict[Value, _Fixed] = {
        value: _Fixed(math.prod(value.weight.shape), 0) for value in order if isinstance(value, Constant)
    }
    in_all = sum(known.sources for known in fixed.values())
    for value in order:
        if not (value.operands or isinstance(value, Iota)) or not all(map(fixed.__contains__, value.operands)):
            continue
        if isinstance(value, Check) or not all(isinstance(key(dim), int) for dim in value.sizes_used()):
            continue
        operands = [fixed[operand] for operand in dict.fromkeys(value.operands)]
        largest = max([_work(value), *[known.largest for known in operands]])
        fixed[value] = _Fixed(min(sum(known.sources for known in operands), in_all), largest)
    return fixed


def _work(value: Value) -> int:
    """About how many elements a step would loop over. A gather's table is a broadcast, of which it reads little."""
    looped = [] if isinstance(value, View) else [value] if isinstance(value, Gather) else [value, *value.operands]
    return max([size_of(x.size) for x in looped], default=0)


def _last_foldable(roots: list[Value], order: list[Value], fixed: dict[Value, _Fixed]) -> list[Value]:
    """The foldable values that something else needs at run time. Views stay, where they cost nothing."""
    needed, found = set(roots), []
    for value in reversed(order):
        if value not in needed:
            continue
        if value in fixed and _is_worth_folding(value, fixed[value]):
            found.append(value)
        else:
            needed.update(value.operands)
    return found[::-1]


def _is_worth_folding(value: Value, known: _Fixed) -> bool:
    if isinstance(value, View) and not _needs_a_copy(value):
        return False
    if isinstance(value, (Constant, Iota)) or (isinstance(value, StepValue) and len(value.results) > 1):
        return False
    limit = max(known.sources, SMALL)
    return size_of(value.size) <= limit and known.largest <= limit * _MOST_GROWTH


def _needs_a_copy(view: View) -> bool:
    """A reshape that strides cannot express."""
    base, views = split_views(view)
    dense = dense_layout(Storage(BufferKind.arena), base.shape, base.itemsize)
    return isinstance(view, Reshape) and viewed_if_possible(dense, views) is None


def lasting_names(results: list[Value], salt: Hashable) -> dict[Value, bytes]:
    import hashlib

    names: dict[Value, bytes] = {}
    for value in in_order(results):
        attributes = value.attributes()
        own = attributes.token if isinstance(attributes, Weight) else attributes
        parts = (salt, type(value), own, value.dtype, keys(value.shape), [names[x] for x in value.operands])
        names[value] = hashlib.blake2b(repr(parts).encode(), digest_size=24).digest()
    return names


def _evaluate(value: Value, evaluator: Evaluator) -> Weight | None:
    """None if it fails. Each call then reports that, with its context."""
    arrays = _copy_of_constant(value) or evaluator.run([duplicate(value)])
    if arrays is None:
        return None
    weight = Weight(arrays[0], copy=False)
    _release_source(value, weight)
    return weight


def _copy_of_constant(value: Value) -> list[NDArray] | None:
    """NumPy rearranges a small constant sooner than a program could be planned."""
    source, views = split_views(value.operands[0] if isinstance(value, Map) and value.functor == "copy" else value)
    if not isinstance(source, Constant) or size_of(value.size) > _MOST_COPIED_BY_NUMPY:
        return None
    array = whole = source.weight.peek()
    for view in views:
        array = view.reference(size_of, array)
    is_new = array.size == whole.size and not np.may_share_memory(array, whole)  # a reshape has made the copy
    return [np.asarray(array, order="C") if is_new else np.array(array, order="C")]


def _release_source(value: Value, folded: Weight) -> None:
    """A weight that was only rearranged, or converted without loss, gives up its own array: it can be restored."""
    is_conversion = isinstance(value, Map) and value.functor in ("cast", "copy")
    source, views = split_views(value.operands[0] if is_conversion else value)
    if not isinstance(source, Constant) or not SMALL < size_of(source.size) == size_of(value.size):
        return
    if all(isinstance(view, (Reshape, Transpose)) for view in views):
        steps = [(keys(view.operands[0].shape), view.order if isinstance(view, Transpose) else None) for view in views]
        restore = functools.partial(_restored, folded, source.dtype, steps)
        if source.dtype is value.dtype or source.weight.holds(restore()):
            source.weight.release(restore)


def _restored(folded: Weight, dtype: DType, steps: list[tuple[Any, tuple[int, ...] | None]]) -> NDArray:
    """Undoes each step, which is the shape that a view started from, and its order if it is a transpose."""
    array = folded.peek()
    for shape, order in reversed(steps):
        array = array.reshape(shape) if order is None else array.transpose(np.argsort(order))
    with np.errstate(all="ignore"):
        return array.astype(dtype, order="C")
