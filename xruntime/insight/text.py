"""Wording that explanations, profiles, pictures and the command line share."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

_SOURCE_LINE = re.compile(r"(.*):(\d+)", re.DOTALL)
_ONNX_NODE = re.compile(r"(?:the )?node (?:that makes )?['\"](.*)['\"]")


class Text(str):
    """A string that a REPL or a notebook shows as it prints."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def printable(text: str) -> str:
    """With control characters, and all else that has no glyph, spelled as in Python source."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shortened(text: str, length: int) -> str:
    """Keeps the end, where long names differ."""
    return text if len(text) <= length else "…" + text[len(text) - length + 1 :]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_bytes(count: float) -> str:
    for power, unit in ((3, "GiB"), (2, "MiB"), (1, "KiB")):
        if count >= 1024**power:
            return f"{count / 1024**power:.1f}".removesuffix(".0") + f" {unit}"
    return f"{count:.0f} B"


def format_seconds(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"


def aligned(rows: Sequence[Sequence[str]], right: Iterable[int] = ()) -> list[str]:
    """Rows as lines, with their columns lined up. The columns in `right` are right-aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = dict.fromkeys(right, str.rjust)
    return ["  ".join(pads.get(i, str.ljust)(cell, widths[i]) for i, cell in enumerate(row)).rstrip() for row in rows]


def onnx_node_name(where: str) -> str | None:
    match = _ONNX_NODE.fullmatch(where)
    return match[1] if match else None


def summarise_sources(wheres: Sequence[str]) -> str:
    """As "model.py:3-5,9" for lines of Python; for ONNX nodes, the scope that they share."""
    lines: dict[str, set[int]] = {}
    nodes = []
    for where in wheres:
        if match := _SOURCE_LINE.fullmatch(where):
            lines.setdefault(os.path.basename(match[1]), set()).add(int(match[2]))
        else:
            nodes.append(onnx_node_name(where) or where)
    parts = [f"{file}:{_ranges(sorted(numbers))}" for file, numbers in lines.items()]
    if nodes:
        levels = zip(*[node.split("/") for node in nodes], strict=False)
        shared = takewhile(lambda level: len(set(level)) == 1, levels)
        parts.append("/".join(level[0] for level in shared) or nodes[-1])
    return " ".join(parts)


def _ranges(numbers: list[int]) -> str:
    firsts = [n for n in numbers if n - 1 not in numbers]
    lasts = [n for n in numbers if n + 1 not in numbers]
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))
