"""A program as plain data: integers, strings, enums and lists, with no address and no closure.

C++ reads these records by their field names when it links a program. Kernels are given by name, and weights and
faults by number. Whatever depends on a call's shapes is given as a register. Offsets and strides are in bytes.
"""

from __future__ import annotations

from typing import NamedTuple

from xruntime import _native
from xruntime._native import BufferKind, Combine, Encoding, Form, Role, SizeOp, StageKind, Summand
from xruntime.graph.dtypes import TRAITS, DType

Register = int
Options = tuple[object, ...]  # a named tuple, which each kind of step or stage defines for itself

KERNEL_DTYPE: dict[DType, _native.DType] = {
    dtype: _native.DType[traits.stored.name] for dtype, traits in TRAITS.items()
}


class Access(NamedTuple):
    """Where a step finds an operand."""

    buffer: BufferKind
    number: int  # of an external or a weight
    offset: Register
    strides: list[Register]  # one for each axis of the step


class ArenaSpan(NamedTuple):
    offset: Register
    nbytes: Register


class StepRecord(NamedTuple):
    kind: str  # as its file in native/steps/ registers it
    shape: list[Register]
    accesses: list[Access]
    options: Options
    in_arena: list[ArenaSpan]  # all that it may touch there, in builds that check this


class BandLink(NamedTuple):
    """A result between two steps. Row r of the later one reads `reach` rows of it, from `r * stride - before` on."""

    rows: Register
    row_bytes: Register
    reach: Register
    stride: Register
    before: Register


class BandGroupRecord(NamedTuple):
    """Consecutive steps that may run band by band. `native/bands/group.h` has the method."""

    first_step: int
    shape: list[Register]  # the images, the rows, and the pixels in a row, of the last step's result
    row_axis: int  # of each step: 1 if the images' axis comes first, or else 0
    links: list[BandLink]
    accesses: list[Access]  # to the links
    weight_bytes: int
    picoseconds: Register
    in_arena: list[ArenaSpan]


class SizeInstruction(NamedTuple):
    op: SizeOp
    out: Register
    a: Register
    b: Register
    c: Register = 0


class External(NamedTuple):
    """An input or an output."""

    shape: list[Register]
    strides: Register  # the first of as many as it has axes
    fits: Register  # holds 0 if the steps cannot follow those strides, and need a dense copy
    is_written: bool  # an input that steps write in place


class Element(NamedTuple):
    """An input's element that decides a size."""

    out: Register
    input: int
    position: int


class ProgramRecord(NamedTuple):
    inputs: int
    externals: list[External]  # the inputs, then the outputs
    elements: list[Element]
    registers: list[int]  # their first values
    shape_code: list[SizeInstruction]  # guards, sizes and the arena's plan
    stride_code: list[SizeInstruction]  # what depends on the arrays' strides too
    arena_bytes: Register
    picoseconds: Register  # a rough cost of a call
    works_in_place: bool  # its one output may be one of its inputs
    steps: list[StepRecord]
    band_groups: list[BandGroupRecord]


class OperandRecord(NamedTuple):
    """Where a loop's stages find or leave a value. `native/runtime/program/loop.h` explains the fields."""

    role: Role
    item: int
    per_row: bool
    may_splat: bool
    may_stride: bool
    write_only: bool
    bits: int


class StageRecord(NamedTuple):
    kind: StageKind
    per_row: bool
    item: int
    reads: list[int]  # positions among the loop's operands
    writes: list[int]
    options: Options


class LoopRecord(NamedTuple):
    operands: list[OperandRecord]
    stages: list[StageRecord]
    row_axes: list[int]
    needs_whole_rows: bool
    leader: int  # the operand whose order in memory the loops follow
    nanoseconds: float  # for an element, roughly


class KernelName(NamedTuple):
    name: str
    dtype: _native.DType
    form: Form
    accumulator: int
    source: int  # of its other argument: an accumulator, FROM_OPERAND or FROM_CONSTANT


class Instruction(NamedTuple):
    kernel: KernelName
    a: int
    b: int
    out: int


class ChainOptions(NamedTuple):
    code: list[Instruction]
    single_op: Instruction | None  # the same work as one plain loop, if there is only one op
    byte_operands: list[int]  # which the chain widens as it loads, or narrows as it stores


class CastOptions(NamedTuple):
    source: _native.DType
    target: _native.DType


class ReduceOptions(NamedTuple):
    combine: Combine
    dtype: _native.DType
    summand: Summand
    of_truths: bool


class RowOptions(NamedTuple):
    """For f(x * scale + addend) * gain + bias. The first two are bits, and the last three are operands."""

    scale: int
    epsilon: int
    centred: bool
    addend: int | None
    gain: int | None
    bias: int | None


class GatherOptions(NamedTuple):
    length: Register  # of the table's indexed axis
    stride: Register
    fault: int


class MatMulTypes(NamedTuple):
    """They choose a matmul's kernel."""

    a: _native.DType
    b: _native.DType
    sum: _native.DType
    encoding: Encoding = Encoding.plain  # of b


class QuantizedSum(NamedTuple):
    """rint(clip(results * gain + (residual - zero) * residual_gain, low, high)). These are the bits of float32s."""

    is_signed: bool  # the residual
    gain: int
    zero: int
    residual_gain: int
    low: int
    high: int


class PostOps(NamedTuple):
    """An epilogue's operands, if it is out = minimum(maximum(a @ b * scale + addend + second_addend, low), high).

    An addend is a bias or a residual. The limits are constants, and the scale may be one. The last five fields are
    for quantised results; `native/kernels/post_ops.h` explains them.
    """

    out: int
    scale: int | None
    addend: int | None
    second_addend: int | None
    low: int | None
    high: int | None
    row_scale: int | None
    zero_point: int | None
    residual: int | None
    rounds: bool
    sum: QuantizedSum | None
