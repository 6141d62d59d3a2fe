"""The graph, with a box for each step around the ops that are fused in it."""

from __future__ import annotations

from xruntime.insight import svg
from xruntime.insight.layers import Box, Lane, lay_out
from xruntime.insight.report import Buffer, Op, Report, StepReport
from xruntime.insight.svg import CHARACTER, FAINT_INK, GREY, INK, MARGIN, Colours, Picture
from xruntime.insight.text import counted, shortened, summarise_sources

_MOST_STEPS, _MOST_OPS, _MOST_EXTERNALS = 300, 24, 64
_COLUMNS = 36  # characters across a step
_PAD, _LINE, _CHIP_GAP, _ARROW = 9, 21, 4, 6
_EXTERNAL = Colours("#f6f8fa", GREY)
_TOP = MARGIN + 30


def draw_graph(report: Report) -> Picture:
    steps = report.steps[:_MOST_STEPS]
    inputs = [b for b in report.inputs if b.readers and b.readers[0].number <= len(steps)]
    outputs = [b for b in report.outputs if b.writers and b.writers[-1].number <= len(steps)]
    drawings: dict[StepReport | Buffer, tuple[Box, list[str]]] = {b: _external(b) for b in inputs[:_MOST_EXTERNALS]}
    for item in [*steps, *outputs[:_MOST_EXTERNALS]]:
        assert isinstance(item, (StepReport, Buffer))
        box, parts = _step(item) if isinstance(item, StepReport) else _external(item)
        box.sources = [drawings[source][0] for source in dict.fromkeys(_sources(item)) if source in drawings]
        drawings[item] = box, parts
    boxes = lay_out([box for box, _ in drawings.values()]) if drawings else []
    caption = f"{counted(len({op for step in report.steps for op in step.ops}), 'op')} in "
    caption += counted(len(report.steps), "step")
    if len(steps) < len(report.steps) or max(len(inputs), len(outputs)) > _MOST_EXTERNALS:
        caption += f"; only the first {len(steps)} steps and {_MOST_EXTERNALS} inputs and outputs are drawn"
    body = [svg.group([edge for box in boxes for edge in _edges(box)], fill="none", stroke=GREY, stroke_width=1.3)]
    body += [svg.group(parts, transform=_moved(box.x - box.width / 2, box.y)) for box, parts in drawings.values()]
    width = max([len(caption) * CHARACTER, *[box.x + box.width / 2 for box in boxes]])
    height = max([box.y + box.height for box in boxes], default=0)
    parts = [svg.text(caption, MARGIN, MARGIN + 10), svg.group(body, transform=_moved(MARGIN, _TOP))]
    return Picture(f"a graph of {caption}", width + 2 * MARGIN, _TOP + height + MARGIN, parts)


def _sources(item: StepReport | Buffer) -> list[StepReport | Buffer]:
    if isinstance(item, Buffer):
        return [*item.writers]
    writers = [writer for buffer in item.reads for writer in buffer.writers]
    return [*[buffer for buffer in item.reads if not buffer.writers], *writers]


def _moved(x: float, y: float) -> str:
    return f"translate({x:.1f} {y:.1f})"


def _external(buffer: Buffer) -> tuple[Box, list[str]]:
    name, kind = shortened(buffer.name, _COLUMNS), shortened(buffer.type, _COLUMNS)
    box = Box(max(len(name), len(kind)) * CHARACTER + 26, 38)
    return box, [
        svg.tooltip(f"{buffer.kind} {buffer.name}: {buffer.type}"),
        svg.rectangle(0, 0, box.width, box.height, _EXTERNAL, 19),
        svg.text(name, box.width / 2, 16, INK, text_anchor="middle", font_weight="bold"),
        svg.text(kind, box.width / 2, 30, FAINT_INK, text_anchor="middle"),
    ]


def _step(step: StepReport) -> tuple[Box, list[str]]:
    paint, title = svg.colours(step.kind), f"{step.number} {step.kind}"
    extent, source = shortened(step.extent, _COLUMNS), shortened(step.source, _COLUMNS)
    width = max(len(title) + len(extent) + 2, len(source)) * CHARACTER
    labels = [(shortened(op.name, 24), _describe(op)) for op in step.ops[:_MOST_OPS]]
    if len(step.ops) > _MOST_OPS:
        labels.append((f"+{len(step.ops) - _MOST_OPS}", "further ops"))
    chips, x, y = [], 0.0, 25
    for label, description in labels:
        chip = len(label) * CHARACTER + 10
        if x + chip > max(width, _COLUMNS * CHARACTER):
            x, y = 0, y + _LINE
        outline = svg.rectangle(_PAD + x, y, chip, 17, Colours("#ffffff", paint.line), 4)
        name = svg.text(label, _PAD + x + chip / 2, y + 12, INK, text_anchor="middle")
        chips.append(svg.group([svg.tooltip(description), outline, name]))
        width, x = max(width, x + chip), x + chip + _CHIP_GAP
    box = Box(width + 2 * _PAD, y + 40 if chips else y)
    stops = [f"{buffer.name} is not fused further: {buffer.reason}" for buffer in step.writes if buffer.reason]
    return box, [
        svg.tooltip(f"step {title} {step.extent}", *stops),
        svg.rectangle(0, 0, box.width, box.height, paint, 8),
        svg.text(title, _PAD, 17, INK, font_weight="bold"),
        svg.text(extent, box.width - _PAD, 17, FAINT_INK, text_anchor="end"),
        *chips,
        svg.text(source, _PAD, y + 32, FAINT_INK),
    ]


def _describe(op: Op) -> str:
    results = ", ".join(f"{result.name}: {result.type}" for result in op.results)
    return f"{results} at {summarise_sources([op.where])}"


def _edges(box: Box) -> list[str]:
    edges = []
    sources = sorted(box.sources, key=lambda source: source.x)
    spacing = min(28, box.width * 0.7 / (len(sources) or 1))
    for index, source in enumerate(sources):
        x, top = box.x + (index - (len(sources) - 1) / 2) * spacing, source.y + source.height
        end = box.y if isinstance(box, Lane) else box.y - _ARROW
        # Straight while beside taller boxes, so that it bends only between the rows.
        high, low = source.row_bottom, min(box.row_top, end)
        middle = (high + low) / 2
        path = (
            f"M{source.x:.1f} {top:.1f}V{high:.1f}C{source.x:.1f} {middle:.1f} {x:.1f} {middle:.1f} {x:.1f} {low:.1f}"
        )
        edges.append(svg.element("path", d=f"{path}V{box.y + box.height if isinstance(box, Lane) else end:.1f}"))
        if not isinstance(box, Lane):
            edges.append(svg.element("path", d=f"M{x - 3.5:.1f} {end:.1f}h7l-3.5 {_ARROW}z", fill=GREY, stroke="none"))
    return edges
