"""float16 in a model: arithmetic runs in float32, and only a `Cast` and an output round.

So a float16 tensor may have two forms: the rounded one, and the float32 one that it was rounded from. If a node
has a float16 operand, its operator's policy chooses which form the rule gets. All of this holds for any dtype in
`NARROW_FLOATS`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

from xruntime.graph.dtypes import NARROW_FLOATS, DType
from xruntime.graph.value import Value
from xruntime.ops.arguments import widened, working_type
from xruntime.primitives.known import is_settled, settle
from xruntime.primitives.maps import cast
from xruntime.primitives.views import Reshape

Operands = Sequence[Value | None]
Run = Callable[[Operands], list[Value]]
Policy = Callable[[Run, Operands, dict[str, Any]], list[Value]]  # the last argument is the node's attributes


class Unrounded(Reshape):
    """A float16 tensor that also has a float32 form, which is what arithmetic reads.

    To the compiler it is a reshape that changes nothing. Only a form that something reads is ever computed.
    """

    __slots__ = ("join", "members")

    def __init__(self, narrow: Value, wide: Value) -> None:
        super().__init__(narrow.shape, narrow.dtype, narrow)
        self.members, self.join = (wide,), _joiner(narrow.dtype)


@functools.cache
def _joiner(dtype: DType) -> Callable[[Value], Value]:
    """One object for each dtype, since parts are shared by comparing it."""
    return functools.partial(typed_as, dtype=dtype)


def _unrounded(x: Value) -> Value:
    """The float32 form, if there is one."""
    return x.members[0] if isinstance(x, Unrounded) else x


def converted(x: Value, dtype: DType) -> Value:
    """`Cast`. One from float16 to float16 does not round: converters leave it where the original cast to float32."""
    return x if x.dtype is dtype else cast(_unrounded(x), dtype)


def wide_form(x: Value) -> Value:
    x = _unrounded(x)
    if x.dtype not in NARROW_FLOATS:
        return x
    wide = widened(x)
    return settle(wide) if is_settled(x) else wide


def typed_as(result: Value, dtype: DType) -> Value:
    """The result of arithmetic as a tensor of `dtype`, which does not round it."""
    is_narrow = dtype in NARROW_FLOATS and result.dtype is working_type(dtype)
    return Unrounded(cast(result, dtype), result) if is_narrow else cast(result, dtype)


def computes(*typed_like: int | None, tables: Collection[int] = ()) -> Policy:
    """For arithmetic. `typed_like` has, for each result, the input whose dtype it takes. Others keep theirs.

    The inputs in `tables` are not widened as a whole, since the rule first looks up a few of their rows.
    """

    def policy(run: Run, operands: Operands, attributes: dict[str, Any]) -> list[Value]:
        wide = [None if x is None else _unrounded(x) if i in tables else wide_form(x) for i, x in enumerate(operands)]
        results = run(wide)
        for place, (result, like) in enumerate(zip(results, typed_like, strict=False)):
            model = None if like is None else operands[like]
            if model is not None and model.dtype in NARROW_FLOATS and result.dtype is working_type(model.dtype):
                results[place] = typed_as(result, model.dtype)
        return results

    return policy


def moves(run: Run, operands: Operands, attributes: dict[str, Any]) -> list[Value]:
    """For an operator that only moves elements. It runs on each form, so that a lookup never widens a whole table."""
    results = run(operands)
    if not any(isinstance(x, Unrounded) for x in operands):
        return results
    pairs = zip(results, run([None if x is None else wide_form(x) for x in operands]), strict=True)
    return [Unrounded(narrow, wide) if narrow.dtype in NARROW_FLOATS else wide for narrow, wide in pairs]


def moves_if(attribute: str, default: str) -> Policy:
    """For an operator that only moves elements while an attribute has its default, and otherwise computes."""

    def policy(run: Run, operands: Operands, attributes: dict[str, Any]) -> list[Value]:
        return (moves if attributes.get(attribute, default) == default else computes(0))(run, operands, attributes)

    return policy


def as_given(run: Run, operands: Operands, attributes: dict[str, Any]) -> list[Value]:
    """For an operator that reads no element, or that chooses a form itself."""
    return run(operands)
