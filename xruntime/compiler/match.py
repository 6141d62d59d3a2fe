"""Replaces spelled-out composites by the primitives that compute them in one step."""

from __future__ import annotations

from collections import Counter

from xruntime.compiler.patterns.activations import GELUS, MAX_DEPTH, find_gelu, find_silu
from xruntime.compiler.patterns.attention import find_attention
from xruntime.compiler.patterns.normalization import find_normalization
from xruntime.compiler.patterns.reading import Found
from xruntime.compiler.patterns.rotary import find_rotary
from xruntime.compiler.patterns.softmax import find_softmax
from xruntime.compiler.rewriting import count_readers, rewrite
from xruntime.graph.value import Value, in_order, inheriting_origin
from xruntime.primitives.maps import Map
from xruntime.primitives.matmul import MatMul
from xruntime.primitives.reductions import Softmax

_TELLTALES = frozenset(["exp", "sigmoid", "sqrt", "negative", *GELUS])


def match(roots: list[Value]) -> list[Value]:
    """The roots with softmax, norms, GELU, SiLU, rotary and attention recognised. Operands are rewritten in place."""
    order = in_order(roots)
    if not any(isinstance(v, Softmax) or (isinstance(v, Map) and v.functor in _TELLTALES) for v in order):
        return roots
    reads = _Reads(order, roots)
    gates: dict[Value, tuple[Map, int]] = {}

    def replace(value: Value) -> Value:
        if not isinstance(value, (Map, MatMul)):
            return value
        with inheriting_origin(value):
            found = _find(value, gates)
        if found is None or not reads.are_all_within(value, found.inner):
            return value
        reads.move(value, found.replacement)
        return found.replacement

    return rewrite(roots, replace, order)


def _find(value: Map | MatMul, gates: dict[Value, tuple[Map, int]]) -> Found | None:
    """`gates` holds, for values shortly after an erf or a tanh, that gate and how far under them it is."""
    if isinstance(value, MatMul):
        return find_attention(value)
    if value.functor in GELUS:
        gates[value] = (value, 0)
    if value.functor not in ("add", "multiply", "divide"):
        return None
    if near := [gates[operand] for operand in value.operands if operand in gates]:
        gate, distance = min(near, key=lambda entry: entry[1])
        if found := find_gelu(value, gate):
            return found
        if distance < MAX_DEPTH:
            gates[value] = (gate, distance + 1)
    if found := find_rotary(value):
        return found
    return (find_softmax(value) if value.functor == "divide" else find_silu(value)) or find_normalization(value)


class _Reads:
    """How often each value is read, kept up to date as values are replaced."""

    def __init__(self, order: list[Value], roots: list[Value]) -> None:
        self._counts = count_readers(order, roots)

    def are_all_within(self, top: Value, inner: list[Value]) -> bool:
        members = {top, *inner}
        within = Counter([operand for value in members for operand in value.operands])
        return all(within[value] == self._counts[value] for value in inner)

    def move(self, old: Value, new: Value) -> None:
        count = self._counts[old]
        self._change(new, count)
        self._change(old, -count)

    def _change(self, value: Value, change: int) -> None:
        """A value that gains its first reader, or loses its last, passes that on to its operands."""
        stack = [(value, change)]
        while stack:
            value, change = stack.pop()
            before = self._counts[value]
            self._counts[value] += change
            if not before or not before + change:
                stack += [(operand, 1 if change > 0 else -1) for operand in value.operands]
