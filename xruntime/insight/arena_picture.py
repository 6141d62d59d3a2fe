"""The arena over time: a rectangle for each buffer, as wide as its life and as high as its bytes."""

from __future__ import annotations

import math

from xruntime.insight import svg
from xruntime.insight.report import Buffer, Report
from xruntime.insight.svg import CHARACTER, FAINT_INK, GREY, INK, MARGIN, Picture
from xruntime.insight.text import counted, format_bytes, shortened

_LEFT, _TOP, _WIDTH, _HEIGHT = 84, 46, 720, 260
_BOTTOM = _TOP + _HEIGHT
_MOST_TICKS = 16


def draw_arena(report: Report) -> Picture:
    if not report.arena_bytes:
        caption = "This plan needs no arena."
        parts = [svg.text(caption, MARGIN, MARGIN + 10)]
        return Picture("an empty arena", len(caption) * CHARACTER + 2 * MARGIN, 2 * MARGIN + 14, parts)
    total = format_bytes(sum(buffer.nbytes for buffer in report.arena))
    caption = f"{counted(len(report.arena), 'buffer')}, {total} in all, in an arena of "
    caption += f"{format_bytes(report.arena_bytes)}; at most {format_bytes(report.peak_bytes)} are alive at once"
    step_width, byte_height = _WIDTH / len(report.steps), _HEIGHT / report.arena_bytes
    parts = [svg.text(caption, _LEFT, MARGIN + 10), *_offset_axis(report.arena_bytes), *_step_axis(len(report.steps))]
    parts += [_block(b, step_width, byte_height) for b in sorted(report.arena, key=lambda buffer: -buffer.nbytes)]
    parts += _legend(list(dict.fromkeys(buffer.writers[0].kind for buffer in report.arena)))
    return Picture(caption, _LEFT + _WIDTH + MARGIN, _BOTTOM + 48 + MARGIN, parts)


def _block(buffer: Buffer, step_width: float, byte_height: float) -> str:
    life, size = buffer.lifetime, format_bytes(buffer.nbytes)
    inset = min(1.5, step_width / 8)
    width, height = len(life) * step_width - 2 * inset, max(buffer.nbytes * byte_height - 2, 1.5)
    x, y = _LEFT + (life[0] - 1) * step_width + inset, _BOTTOM - buffer.offset * byte_height - height - 1
    parts = [
        svg.tooltip(f"{buffer.name}: {buffer.type}", f"{size} at offset {buffer.offset}, steps {life[0]}-{life[-1]}"),
        svg.rectangle(x, y, width, height, svg.colours(buffer.writers[0].kind), min(3, width / 4, height / 2)),
    ]
    columns = int((width - 6) / CHARACTER)
    name = buffer.name.removesuffix("_output_0")
    labels = [(shortened(name, columns), INK)] if columns >= min(len(name), 16) else []
    labels += [(size, FAINT_INK)] if columns >= len(size) else []
    labels = labels[: int(height // 14)]
    for line, (label, ink) in enumerate(labels):
        baseline = y + height / 2 + 4 + 14 * line - 7 * (len(labels) - 1)
        parts.append(svg.text(label, x + width / 2, baseline, ink, text_anchor="middle"))
    return svg.group(parts)


def _offset_axis(arena_bytes: int) -> list[str]:
    parts = []
    for offset in range(0, arena_bytes + 1, 2 ** max(0, math.ceil(math.log2(arena_bytes / 6)))):
        y = _BOTTOM - offset * _HEIGHT / arena_bytes
        parts.append(svg.element("path", d=f"M{_LEFT - 4} {y:.1f}h{_WIDTH + 4}", stroke=GREY, opacity=0.3))
        parts.append(svg.text(format_bytes(offset), _LEFT - 8, y + 4, text_anchor="end"))
    return [*parts, svg.element("path", d=f"M{_LEFT} {_TOP}V{_BOTTOM}h{_WIDTH}", stroke=GREY, fill="none")]


def _step_axis(steps: int) -> list[str]:
    strides = (digit * 10**power for power in range(9) for digit in (1, 2, 5))
    stride = next(stride for stride in strides if steps <= stride * _MOST_TICKS)
    ticks = [
        svg.text(str(number), _LEFT + (number - 0.5) * _WIDTH / steps, _BOTTOM + 17, text_anchor="middle")
        for number in range(stride, steps + 1, stride)
    ]
    return [*ticks, svg.text("step", _LEFT - 8, _BOTTOM + 17, text_anchor="end")]


def _legend(kinds: list[str]) -> list[str]:
    x, y = _LEFT + 12 * CHARACTER, _BOTTOM + 44
    parts = [svg.text("written by", _LEFT, y)]
    for kind in kinds:
        parts += [svg.rectangle(x, y - 10, 12, 12, svg.colours(kind), 3), svg.text(kind, x + 17, y)]
        x += len(kind) * CHARACTER + 32
    return parts
