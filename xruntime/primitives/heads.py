"""What prepares the operands of attention: rotary embedding, and writes to a cache."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xruntime import _native
from xruntime.graph.dtypes import UNSIGNED, NDArray
from xruntime.graph.sizes import Dim, Shape, key, product
from xruntime.graph.value import Value, ValueOf
from xruntime.primitives.step import Cost, Label, Site, StepValue
from xruntime.program.records import KERNEL_DTYPE, Access, Register

_OPERANDS = ("x", "cos", "sin", "past", "starts")


class Part(NamedTuple):
    """New rows `x`, of shape (..., rows, features), rotated if there are tables, and after a `past` if there is one.

    The tables have the rows of `x`, and one entry for each pair or for each feature. With `starts`, an int64 of shape
    (..., 1, 1), each matrix keeps only that many rows of its past, and is filled up to `length` with zeros.
    """

    x: Value
    cos: Value | None = None
    sin: Value | None = None
    past: Value | None = None
    starts: Value | None = None
    length: Dim | None = None  # of the result, if there is a past
    interleaved: bool = False
    per_feature: bool = False

    @property
    def shape(self) -> Shape:
        return self.x.shape if self.length is None else (*self.x.shape[:-2], self.length, self.x.shape[-1])

    @property
    def pairs(self) -> Dim:
        return 0 if self.cos is None else self.cos.shape[-1] // 2 if self.per_feature else self.cos.shape[-1]


class _Form(NamedTuple):
    """A part without its operands, which passes replace."""

    roles: tuple[str, ...]
    length: Dim | None
    interleaved: bool
    per_feature: bool


class PartOptions(NamedTuple):
    dtype: _native.DType
    shape: list[Register]  # of x
    held: Register  # rows of the past
    length: Register
    pairs: Register
    interleaved: bool
    per_feature: bool
    out: int  # this and the rest are positions among the accesses
    x: int
    cos: int | None = None
    sin: int | None = None
    past: int | None = None
    starts: int | None = None


class HeadsOptions(NamedTuple):
    parts: list[PartOptions]


class Heads(StepValue):
    """One result for each of its parts, which have one rank. Only float32 and float64 can be rotated."""

    __slots__ = ("_forms", "name")

    def __init__(self, parts: Sequence[Part]) -> None:
        given = [{role: x for role, x in zip(_OPERANDS, part, strict=False) if isinstance(x, Value)} for part in parts]
        others = [(part.shape, part.x.dtype) for part in parts[1:]]
        super().__init__(parts[0].shape, parts[0].x.dtype, *[x for some in given for x in some.values()], others=others)
        self._forms = [
            _Form(tuple(some), part.length, part.interleaved, part.per_feature)
            for some, part in zip(given, parts, strict=True)
        ]
        self.name = "append" if all(part.cos is None for part in parts) else "rotary"

    @property
    def parts(self) -> list[Part]:
        return [
            Part(**given, length=form.length, interleaved=form.interleaved, per_feature=form.per_feature)
            for given, form in zip(self._by_part(self.operands), self._forms, strict=True)
        ]

    def _by_part(self, operands: Sequence[Any]) -> list[dict[str, Any]]:
        remaining = iter(operands)
        return [{role: next(remaining) for role in form.roles} for form in self._forms]

    def attributes(self) -> Hashable:
        return tuple(
            [(*form._replace(length=None), key(0 if form.length is None else form.length)) for form in self._forms]
        )

    def sizes_used(self) -> Iterable[Dim]:
        return [dim for result in self.results for dim in result.shape]

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        results = []
        for part, given in zip(self.parts, self._by_part(operands), strict=True):
            rows = _rotated(part, given["x"], given["cos"], given["sin"]) if "cos" in given else given["x"]
            if part.length is not None:
                rows = _appended(given["past"], rows, given.get("starts"), value_of(part.length))
            results.append(rows)
        return results if len(results) > 1 else results[0]

    def lower(self, site: Site) -> None:
        accesses: list[Access] = []
        options = []
        for part, given, result in zip(self.parts, self._by_part(site.operands), site.results, strict=True):
            places = {role: place for place, role in enumerate([*given, "out"], len(accesses))}
            accesses += [site.access(layout, layout.strides) for layout in (*given.values(), result)]
            dtype = KERNEL_DTYPE[UNSIGNED[part.x.itemsize] if part.cos is None else part.x.dtype]
            shape = list(map(site.register, part.x.shape))
            held, length, pairs = map(
                site.register, (0 if part.past is None else part.past.shape[-2], part.shape[-2], part.pairs)
            )
            options.append(PartOptions(dtype, shape, held, length, pairs, part.interleaved, part.per_feature, **places))
        elements = sum(product(part.x.shape) for part in self.parts)
        label = Label("{} rows of {}", (sum(product(part.x.shape[:-1]) for part in self.parts), self.shape[-1]))
        site.emit("heads", (1,) * self.ndim, accesses, HeadsOptions(options), Cost((elements,), 0.3, 3), label)


def _rotated(part: Part, x: NDArray, cos: NDArray, sin: NDArray) -> NDArray:
    pairs = cos.shape[-1] // 2 if part.per_feature else cos.shape[-1]
    a, b = np.s_[: 2 * pairs : 2, 1 : 2 * pairs : 2] if part.interleaved else np.s_[:pairs, pairs : 2 * pairs]
    first, second = (a, b) if part.per_feature else np.s_[:, :]
    result = x.copy()
    result[..., a] = x[..., a] * cos[..., first] - x[..., b] * sin[..., first]
    result[..., b] = x[..., b] * cos[..., second] + x[..., a] * sin[..., second]
    return result


def _appended(past: NDArray, rows: NDArray, starts: NDArray | None, length: int) -> NDArray:
    if starts is None:
        return np.concatenate([past, rows], -2)
    result = np.zeros((*rows.shape[:-2], length, rows.shape[-1]), rows.dtype)
    for matrix in np.ndindex(rows.shape[:-2]):
        start = np.clip(starts[matrix].item(), 0, length - rows.shape[-2])
        kept = past[matrix][:start]
        result[matrix][: len(kept)] = kept
        result[matrix][start : start + rows.shape[-2]] = rows[matrix]
    return result
