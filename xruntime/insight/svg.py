"""SVG with no style sheet, script or id, so that pictures can share a page.

The background is clear. Text lies on an opaque fill, or has a grey that shows on both white and black.
"""

from __future__ import annotations

from html import escape
from typing import NamedTuple

from xruntime.insight.files import FilePath, write_text

GREY, INK, FAINT_INK = "#78838f", "#1f2328", "#4a535d"
FONT_SIZE = 11
CHARACTER = 6.7  # the width of one, at that size, in the widest of the usual monospace fonts
MARGIN = 16


class Colours(NamedTuple):
    fill: str
    line: str


_MOVING = Colours("#e7eaee", "#8590a0")
_REDUCING = Colours("#d5f0dc", "#3f9d5b")
_BY_KIND = {
    "elementwise": Colours("#d9e8fc", "#4a86d9"),
    "rows": _REDUCING,
    "reduction": Colours("#d0f0f0", "#2f9c9c"),
    "matmul": Colours("#fde5c8", "#d9862b"),
    "convolution": Colours("#fde5c8", "#d9862b"),
    "attention": Colours("#eadcfb", "#9466d6"),
}


def colours(kind: str) -> Colours:
    return _BY_KIND.get(kind, _MOVING)


class Picture:
    """Shows in a notebook. `svg` is its source."""

    def __init__(self, title: str, width: float, height: float, parts: list[str]) -> None:
        self._title = title
        self.svg = element(
            "svg",
            "\n".join(["", tooltip(title), *parts, ""]),
            xmlns="http://www.w3.org/2000/svg",
            width=round(width),
            height=round(height),
            viewBox=f"0 0 {round(width)} {round(height)}",
            font_family="ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace",
            font_size=FONT_SIZE,
            role="img",
        )

    def save(self, path: FilePath) -> None:
        """Writes the SVG to a file."""
        write_text(path, self.svg + "\n")

    def _repr_svg_(self) -> str:
        return self.svg

    def __str__(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return f"<Picture of {self._title}; save it with .save('name.svg')>"


def element(tag: str, markup: str = "", **attributes: object) -> str:
    shown = {name: round(value, 1) if isinstance(value, float) else value for name, value in attributes.items()}
    listed = "".join(f' {name.replace("_", "-")}="{escape(str(value))}"' for name, value in shown.items())
    return f"<{tag}{listed}>{markup}</{tag}>" if markup else f"<{tag}{listed}/>"


def text(content: str, x: float, y: float, fill: str = GREY, **attributes: object) -> str:
    return element("text", escape(content), x=x, y=y, fill=fill, **attributes)


def rectangle(x: float, y: float, width: float, height: float, paint: Colours, radius: float) -> str:
    return element("rect", x=x, y=y, width=width, height=height, rx=radius, fill=paint.fill, stroke=paint.line)


def tooltip(*lines: str) -> str:
    return element("title", escape("\n".join(lines)))


def group(parts: list[str], **attributes: object) -> str:
    return element("g", "".join(parts), **attributes)
