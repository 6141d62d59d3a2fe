"""A report as text."""

from __future__ import annotations

from xruntime.insight.report import Buffer, Op, Report, StepReport
from xruntime.insight.text import Text, aligned, counted, format_bytes, onnx_node_name


def explain(report: Report) -> Text:
    lines = [report.headline]
    if report.static_ops:
        lines.append(f"No step runs the {counted(report.static_ops, 'further op')} on sizes and constants alone.")
    lines += [report.note, ""] if report.note else [""]
    lines += aligned([(buffer.kind, buffer.name, buffer.type) for buffer in report.inputs + report.outputs])
    externals = [buffer.name for buffer in report.inputs + report.outputs]
    for step in report.steps:
        lines += ["", *_step_lines(step, externals)]
    return Text("\n".join(lines))


def _step_lines(step: StepReport, externals: list[str]) -> list[str]:
    lines = aligned([_op_row(op) for op in step.ops])
    if step.reads:
        lines.append(f"reads   {_reads(step)}")
    for buffer in step.writes:
        lines.append(f"writes  {buffer.name}: {buffer.type}, {_location(buffer)}")
        if buffer.reason:
            readers = ", ".join(str(reader.number) for reader in buffer.readers)
            apart = f"not fused into step{'s' * (len(buffer.readers) > 1)} {readers}" if readers else "not fused"
            lines.append(f"        {apart}: {buffer.reason}")
    if step.within:
        lines.append(f"within  {step.within}")
    if step.bands:
        lines.append(f"bands   {step.bands}")
    if step.tiling:
        lines.append(f"tiling  {step.tiling.describe(step.externals or externals)}")
    return [f"step {step.number}: {step.kind} {step.extent}".rstrip(), *[f"  {line}" for line in lines]]


def _op_row(op: Op) -> tuple[str, ...]:
    names, types = ", ".join(r.name for r in op.results if r.name), ", ".join(r.type for r in op.results)
    node = onnx_node_name(op.where)
    return f"  {op.name}", names, types, "" if node and names.startswith(node) else op.where


def _reads(step: StepReport) -> str:
    names = [buffer.name for buffer in step.reads if buffer.kind != "constant"]
    if constants := [buffer.nbytes for buffer in step.reads if buffer.kind == "constant"]:
        names.append(f"{counted(len(constants), 'constant')} ({format_bytes(sum(constants))})")
    return ", ".join(names)


def _location(buffer: Buffer) -> str:
    if buffer.kind == "arena":
        return f"{format_bytes(buffer.nbytes)} at arena offset {buffer.offset}"
    return {"output": "an output", "carried": "for a later part"}.get(buffer.kind, "in place")
