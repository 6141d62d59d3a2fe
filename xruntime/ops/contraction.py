"""`einsum`, as diagonals, sums and matmuls."""

from __future__ import annotations

import functools
import itertools
from typing import Any, NamedTuple

from xruntime.errors import ShapeError
from xruntime.graph.dtypes import FLOATS
from xruntime.graph.op import op
from xruntime.graph.sizes import Dim, Shape, assume, broadcast_dims, broadcast_shapes, product, require
from xruntime.graph.value import Value
from xruntime.ops.arguments import as_list, widened
from xruntime.ops.layout import without_axes
from xruntime.ops.matmuls import in_common_dtype, matmul
from xruntime.ops.numeric import where
from xruntime.ops.reductions import reduce_over
from xruntime.ops.triangles import diagonal
from xruntime.ops.ufuncs import isfinite
from xruntime.primitives.maps import cast, constant
from xruntime.primitives.views import permute, stretch, with_shape

_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_HEADROOM = 2.0**48  # more than any count of terms, and a power of two, so that scaling by it is exact


class _Labelled(NamedTuple):
    """An operand with its subscripts."""

    value: Value
    labels: str  # one for each axis

    def arranged(self, labels: str) -> Value:
        """With its axes in the order of `labels`, and a size of 1 for each label that it lacks."""
        order = [self.labels.index(label) for label in labels if label in self.labels]
        dims = dict(zip(self.labels, self.value.shape, strict=True))
        return with_shape(permute(self.value, order), [dims.get(label, 1) for label in labels])

    def summed(self, keep: str) -> _Labelled:
        axes = [axis for axis, label in enumerate(self.labels) if label not in keep]
        return _Labelled(without_axes(reduce_over("sum", self.value, axes), axes), _among(self.labels, keep))


def _among(labels: str, others: str) -> str:
    return "".join(label for label in labels if label in others)


def _besides(labels: str, others: str) -> str:
    return "".join(label for label in labels if label not in others)


def _from_lists(arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """NumPy's other spelling: each operand followed by a list of numbers, then perhaps the result's list."""

    def spelled(numbers: Any) -> str:
        return "".join("..." if number is Ellipsis else _LETTERS[number] for number in as_list(numbers))

    subscripts = ",".join(map(spelled, arguments[1::2]))
    if len(arguments) % 2:
        return f"{subscripts}->{spelled(arguments[-1])}", arguments[:-1:2]
    return subscripts, arguments[::2]


def _parse(subscripts: str, ranks: list[int]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with `...` spelled out."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    written = inputs.split(",")
    require(len(written) == len(ranks), f"{subscripts!r} names {len(written)} operands, not {len(ranks)}")
    for labels in (*written, output):
        require(not _besides(labels.replace("...", "", 1), _LETTERS), f"{labels!r} is not a valid subscript")
    hidden = [rank - len(labels.replace("...", "")) for labels, rank in zip(written, ranks, strict=True)]
    for labels, count, rank in zip(written, hidden, ranks, strict=True):
        require(count >= 0 if "..." in labels else count == 0, f"subscript {labels!r} does not fit rank {rank}")
    batch = "".join(chr(0x100 + axis) for axis in range(max(hidden)))
    if not arrow:
        output = "..." + "".join(letter for letter in _LETTERS if inputs.count(letter) == 1)
    require("..." in output or not batch, "the result needs `...` too")
    for letter in output.replace("...", ""):
        require(letter in inputs and output.count(letter) == 1, f"the result's label {letter!r} is new or repeated")
    spelled = [
        labels.replace("...", batch[len(batch) - count :]) for labels, count in zip(written, hidden, strict=True)
    ]
    return spelled, output.replace("...", batch)


def _label_sizes(values: list[Value], inputs: list[str]) -> dict[str, Dim]:
    known: dict[str, Dim] = {}
    for number, (x, labels) in enumerate(zip(values, inputs, strict=True)):
        for axis, (label, dim) in enumerate(zip(labels, x.shape, strict=True)):
            if (joint := broadcast_dims(known.get(label, 1), dim)) is None:
                name = label if label in _LETTERS else "..."
                raise ShapeError(f"axis {axis} of operand {number} has size {dim}, but {name!r} is {known[label]}")
            known[label] = joint
    return known


def _without_repeats(x: Value, labels: str) -> _Labelled:
    while label := next((label for label in labels if labels.count(label) > 1), ""):
        first, last = labels.index(label), labels.rindex(label)
        require(x.shape[first] == x.shape[last], f"the axes labelled {label!r} differ in size")
        x = diagonal(x, 0, first, last)
        labels = labels[:first] + labels[first + 1 : last] + labels[last + 1 :] + label
    return _Labelled(x, labels)


def _summed_first(x: _Labelled, partner: _Labelled, keep: str) -> tuple[_Labelled, list[_Labelled]]:
    """`x` summed over the labels that it alone has, and the scales by which to multiply the contraction.

    Such a sum may overflow, where NumPy's does not because the partner's small factors come first. Those results
    are summed again on a smaller scale.
    """
    total = x.summed(keep + partner.labels)
    if total.labels == x.labels or x.value.dtype not in FLOATS:
        return total, []
    overflows = _Labelled(~isfinite(total.value), total.labels).summed(keep)
    scale = _Labelled(where(overflows.value, constant(_HEADROOM, x.value.dtype), 1), overflows.labels)
    return _Labelled(x.value * (1 / scale.arranged(x.labels)), x.labels).summed(keep + partner.labels), [scale]


def _contracted(a: _Labelled, b: _Labelled, keep: str) -> _Labelled:
    """The product of two operands, summed over every label that is not in `keep`."""
    if not (_besides(a.labels, b.labels) and _besides(b.labels, a.labels)):
        return _multiplied(a, b, keep)  # no larger than the larger operand, so summing first would save little
    (a, a_scales), (b, b_scales) = _summed_first(a, b, keep), _summed_first(b, a, keep)
    value, labels = _multiplied(a, b, keep)
    for scale in a_scales + b_scales:
        value = value * scale.arranged(labels)
    return _Labelled(value, labels)


def _multiplied(a: _Labelled, b: _Labelled, keep: str) -> _Labelled:
    """By a matmul if there are rows, columns and an inner axis, and else elementwise."""
    shared = _among(a.labels, b.labels)
    batch, inner = _among(shared, keep), _besides(shared, keep)
    rows, columns = _besides(a.labels, shared), _besides(b.labels, shared)
    if not (rows and inner and columns):
        larger, smaller = (a, b) if len(a.labels) >= len(b.labels) else (b, a)
        labels = larger.labels + _besides(smaller.labels, shared)
        return _Labelled(a.arranged(labels) * b.arranged(labels), labels).summed(keep)
    left, right = a.arranged(batch + rows + inner), b.arranged(batch + inner + columns)
    row_dims, column_dims = left.shape[len(batch) : -len(inner)], right.shape[-len(columns) :]
    inner_dims = broadcast_shapes(left.shape[-len(inner) :], right.shape[len(batch) : -len(columns)])

    def matrices(x: Value, down: Shape, across: Shape, outer: Shape) -> Value:
        leading = x.shape[: len(batch)]
        return with_shape(stretch(x, (*leading, *down, *across)), (*leading, *outer, product(across)))

    # An operand with several inner axes is often a view of windows, whose rows could be joined only by a copy.
    outer = row_dims if len(inner) > 1 else (product(row_dims),)
    left = matrices(left, row_dims, inner_dims, outer)
    right = matrices(right, inner_dims, column_dims, (*[1] * (len(outer) - 1), product(inner_dims)))
    result = matmul(left, right)
    return _Labelled(with_shape(result, (*result.shape[: len(batch)], *row_dims, *column_dims)), batch + rows + columns)


def _cheapest_pair(terms: list[_Labelled], dims: dict[str, Dim]) -> tuple[int, int]:
    """The positions of the two to contract next. Those that share no label come last, since nothing is summed."""
    pairs = list(itertools.combinations(range(len(terms)), 2))
    pairs = [(a, b) for a, b in pairs if _among(terms[a].labels, terms[b].labels)] or pairs

    def products(pair: tuple[int, int]) -> Dim:
        return product(dim for label, dim in dims.items() if any(label in terms[index].labels for index in pair))

    return functools.reduce(lambda best, pair: pair if assume(products(pair) < products(best), False) else best, pairs)


@op
def einsum(*arguments: Any, dtype: Any = None, order: str = "K", casting: str = "safe", optimize: Any = False) -> Value:
    if len(arguments) < 2:
        raise ShapeError("it needs subscripts and at least one operand")
    subscripts, operands = (arguments[0], arguments[1:]) if isinstance(arguments[0], str) else _from_lists(arguments)
    values = in_common_dtype(*operands, dtype=dtype, casting=casting)
    inputs, output = _parse(subscripts, [x.ndim for x in values])
    dims = _label_sizes(values, inputs)
    result, *waiting = map(_without_repeats, map(widened, values), inputs)
    if waiting and not all(assume(dim > 0, True) for label, dim in dims.items() if label not in output):
        # A summed axis is empty, so the result is 0. Computing it could multiply that 0 by an infinity.
        return stretch(constant(0, values[0].dtype), [dims[label] for label in output])
    while waiting:
        if optimize and len(waiting) > 1:
            terms = [result, *waiting]
            pair = _cheapest_pair(terms, dims)
            result, partner = (terms[index] for index in pair)
            waiting = [term for index, term in enumerate(terms) if index not in pair]
        else:
            shared = [len(_among(term.labels, result.labels)) for term in waiting]
            partner = waiting.pop(shared.index(max(shared)))
        result = _contracted(result, partner, output + "".join(term.labels for term in waiting))
    return cast(result.summed(output).arranged(output), values[0].dtype)
