"""Replaces spelled-out composites by the primitives that compute them in one step."""

from __future__ import annotations

from xruntime.graph.value import Value


def match(roots: list[Value]) -> list[Value]:
    return roots
