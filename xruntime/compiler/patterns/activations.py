"""GELU and SiLU.

GELU is read as a polynomial in x and its gate, so the order of its sums and products does not matter.
Only positive constants count: nothing cancels, so no NaN or infinity is simplified away.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from xruntime.compiler.patterns.reading import Found, either_order, number_of, operands_of
from xruntime.graph.dtypes import TRAITS
from xruntime.graph.value import Value
from xruntime.primitives.maps import Map

Polynomial = dict[tuple[int, int], float]  # the coefficient of each power of x and of the gate

MAX_DEPTH = 6
_SLOPE = math.sqrt(2 / math.pi)
_HALF_OF_X_AND_GATED_X: Polynomial = {(1, 0): 0.5, (1, 1): 0.5}
# For each gate: the activation, and the gate's argument.
GELUS: dict[str, tuple[str, Polynomial]] = {
    "erf": ("gelu", {(1, 0): math.sqrt(0.5)}),
    "tanh": ("gelu_tanh", {(1, 0): _SLOPE, (3, 0): _SLOPE * 0.044715}),
}


def find_silu(top: Value) -> Found | None:
    for x, gate in either_order(top, "multiply"):
        if any(argument is x for argument in operands_of(gate, "sigmoid")):
            return Found(Map("silu", x.dtype, x), [gate])
    return None


def find_gelu(result: Value, gate: Map) -> Found | None:
    """`gate` is an erf or a tanh a few steps under `result`."""
    activation, argument = GELUS[gate.functor]
    tolerance = 2.0 ** (2 - TRAITS[result.dtype].digits)  # two units in the last place
    for x in _under(gate):
        reader = _PolynomialReader(x, gate)
        if _close(reader.read(gate.operands[0]), argument, tolerance):
            if not _close(reader.read(result), _HALF_OF_X_AND_GATED_X, tolerance):
                return None
            return Found(Map(activation, x.dtype, x), [gate, *[v for v in reader.visited if v is not result]])
    return None


def _under(value: Value) -> Iterator[Value]:
    """A path down that avoids constants. If the value is a function of x alone, x is on it."""
    for _ in range(MAX_DEPTH):
        varying = [operand for operand in value.operands if number_of(operand) is None]
        if not isinstance(value, Map) or not varying:
            return
        value = varying[0]
        yield value


def _close(found: Polynomial, wanted: Polynomial, tolerance: float) -> bool:
    return found.keys() == wanted.keys() and all(abs(found[term] / wanted[term] - 1) <= tolerance for term in wanted)


class _PolynomialReader:
    def __init__(self, x: Value, gate: Value) -> None:
        self.x, self.gate = x, gate
        self.visited: list[Value] = []

    def read(self, value: Value, depth: int = MAX_DEPTH) -> Polynomial:
        """Empty if the value is no such polynomial."""
        if value is self.x or value is self.gate:
            return {(1, 0) if value is self.x else (0, 1): 1.0}
        if (number := number_of(value)) is not None:
            return {(0, 0): number} if 0 < number < math.inf else {}
        if not depth or not isinstance(value, Map):
            return {}
        self.visited.append(value)
        first = self.read(value.operands[0], depth - 1)
        second = self.read(value.operands[1], depth - 1) if first and len(value.operands) == 2 else {}
        if value.functor == "square" or (value.functor == "power" and second == {(0, 0): 2}):
            return _times(first, first)
        if value.functor == "power" and second == {(0, 0): 3}:
            return _times(_times(first, first), first)
        if value.functor == "multiply":
            return _times(first, second)
        if value.functor == "divide" and second.keys() == {(0, 0)} and second[0, 0]:
            return {term: coefficient / second[0, 0] for term, coefficient in first.items()}
        if value.functor == "add" and second:
            return {term: first.get(term, 0) + second.get(term, 0) for term in first | second}
        return {}


def _times(first: Polynomial, second: Polynomial) -> Polynomial:
    result: Polynomial = {}
    for (a, b), left in first.items():
        for (c, d), right in second.items():
            result[a + c, b + d] = result.get((a + c, b + d), 0) + left * right
    return result if len(result) <= 2 else {}
