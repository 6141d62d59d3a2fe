"""Gives products their narrow operands as they are, and spells out the conversions that are left."""

from __future__ import annotations

from xruntime.compiler.rewriting import rewrite
from xruntime.graph.value import Value, in_order, inheriting_origin
from xruntime.primitives.quantization import Conversion


def spell_out_conversions(roots: list[Value]) -> list[Value]:
    def replace(value: Value) -> Value:
        if not isinstance(value, Conversion):
            return value
        with inheriting_origin(value):
            return value.spelled_out()

    order = in_order(roots)
    return rewrite(roots, replace, order) if any(isinstance(value, Conversion) for value in order) else roots
