"""Recognises the epilogues that a product can do from its registers, with the same bits."""

from __future__ import annotations

from xruntime.backends.lanes import Operation
from xruntime.backends.ports import CONSTANT, Port, Ports


def finish_ports(results: list[Operation], ports: Ports) -> tuple[Port | None, Port | None, Port | None]:
    """The ports of out = maximum(product + addend, floor), if that, or less, is all that the loop does."""
    result, addend, limit = results[0], None, None
    rest = result.args[0] if result.detail == "copy" else result
    if rest.detail == "rectify":
        rest, limit = rest.args[0], 0
    elif rest.detail in ("maximum", "at_least") and rest.args[1].kind == "constant":
        rest, limit = rest.args[0], rest.args[1].detail
    if rest.detail == "add" and rest.dtype == result.dtype and {arg.kind for arg in rest.args} == {"load", "product"}:
        load, rest = sorted(rest.args, key=lambda arg: arg.kind)
        addend = ports.homes[load]
    if len(results) > 1 or rest.kind != "product" or rest.dtype != result.dtype:
        return None, None, None
    floor = None if limit is None else ports.add(Port(CONSTANT, result.dtype.itemsize, bits=limit))
    return ports.homes[result], addend, floor
