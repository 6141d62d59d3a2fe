"""What the commands print. Names come from files, so none is ever read as markup or as a control sequence."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np
from rich.console import Console
from rich.text import Text

from xruntime.graph.dtypes import NDArray
from xruntime.insight.text import aligned, printable

_Item = TypeVar("_Item")
_STYLES = {r"(?m)^step \d+: .*": "bold", r"(?m)^ +not fused.*": "yellow", r"(?m)^step +kind .*": "bold"}


def show(report: str) -> None:
    text = Text(report)
    for pattern, style in _STYLES.items():
        text.highlight_regex(pattern, style)
    Console().print(text, soft_wrap=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], right: Iterable[int] = ()) -> None:
    first, *rest = aligned([header, *[[printable(cell) for cell in row] for row in rows]], right)
    Console().print(Text("\n").join([Text(first, "bold"), *map(Text, rest)]), soft_wrap=True)


def show_arrays(arrays: Mapping[str, NDArray]) -> None:
    rows = [(name, str(array.dtype), str(array.shape), *_statistics(array)) for name, array in arrays.items()]
    show_table(("output", "dtype", "shape", "min", "mean", "max"), rows, right=(3, 4, 5))


def with_progress(items: Sequence[_Item], description: str) -> Iterable[_Item]:
    """The bar is redrawn between items only, so that no thread of it competes with what is timed."""
    console = Console(stderr=True)
    if not console.is_terminal:
        return items
    from rich.progress import track

    return track(items, description, console=console, auto_refresh=False, transient=True)


@contextlib.contextmanager
def working(description: str) -> Iterator[None]:
    """On a terminal, a line that says what is going on, and is erased afterwards."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield
        return
    from rich.live import Live

    with Live(Text(f"{description}..."), console=console, auto_refresh=False, transient=True):
        yield


def _statistics(array: NDArray) -> list[str]:
    if not array.size or array.dtype.kind == "U":
        return ["-"] * 3
    with np.errstate(all="ignore"):
        return [f"{float(value):.6g}" for value in (array.min(), array.mean(dtype=np.float64), array.max())]
