"""`np.r_`, `np.c_`, `np.mgrid` and `np.ogrid`, which NumPy's protocols never see."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from xruntime.errors import UnsupportedError
from xruntime.graph.registry import OPS
from xruntime.tracing.numpy_calls import result_type


class _Indexer:
    def __init__(self, build: Callable[[list[Any], bool], Any]) -> None:
        self._build = build

    def __getitem__(self, index: Any) -> Any:
        items = index if isinstance(index, tuple) else (index,)
        if any(isinstance(item, str) for item in items):
            raise UnsupportedError("np.r_ and np.c_ take no strings here; write np.concatenate or np.stack")
        return self._build([_line(item) if isinstance(item, slice) else item for item in items], items is index)


def _line(span: slice) -> Any:
    start = 0 if span.start is None else span.start
    if isinstance(span.step, complex):
        return OPS["linspace"](start, span.stop, int(abs(span.step)))
    return OPS["arange"](start, span.stop, span.step)


def _in_one_dtype(items: list[Any]) -> list[Any]:
    dtype = result_type(*items)
    return [OPS["array"](item, dtype) for item in items]


def _grid(lines: list[Any], several: bool, *, sparse: bool) -> Any:
    grids = OPS["meshgrid"](*_in_one_dtype(lines), indexing="ij", sparse=sparse)
    return grids[0] if not several else grids if sparse else OPS["stack"](grids)


GRIDS = {
    id(np.r_): _Indexer(lambda items, _: OPS["concatenate"]([OPS["atleast_1d"](x) for x in _in_one_dtype(items)])),
    id(np.c_): _Indexer(lambda items, _: OPS["column_stack"](_in_one_dtype(items))),
    id(np.mgrid): _Indexer(lambda lines, several: _grid(lines, several, sparse=False)),
    id(np.ogrid): _Indexer(lambda lines, several: _grid(lines, several, sparse=True)),
}
