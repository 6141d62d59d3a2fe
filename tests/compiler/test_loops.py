"""What a loop leaves out. A wrong choice here gives right results, only slowly."""

import numpy as np
import pytest
from programs import records_of
from support import formula, sample

import xruntime as xrt
from xruntime._native import FROM_CONSTANT, FROM_OPERAND, Backend, DType, Form, Role, StageKind


def options_of(source, *arrays):
    (program,) = records_of(xrt.compile(formula(source), strict=True), *arrays)
    (step,) = program.steps
    return step.options


def kinds(loop):
    return [stage.kind for stage in loop.stages if not stage.per_row]


def test_a_chain_stays_in_the_accumulators():
    if not Backend.named(xrt.backends()[0]).has_kernel("store", DType.uint32, Form.accumulate, 2, FROM_OPERAND):
        pytest.skip("this build has one accumulator")
    loop = options_of("((t := np.maximum(x * y + z, 0)) - x) * (t + y) * 0.5 + t", *[sample(9)] * 3)
    (chain,) = loop.stages
    assert len(chain.reads) == 3
    assert Role.temporary not in [operand.role for operand in loop.operands]


@pytest.mark.parametrize("source", ["np.where(x, y, y * 2) > 1", "x.view(np.uint8).astype(np.float32) * y"])
def test_bytes_need_no_stage_of_their_own(source):
    assert kinds(options_of(source, sample(9, bool), sample(9))) == [StageKind.chain]


@pytest.mark.parametrize("source", ["np.sum(x * y, -1)", "np.var(x, -1)", "np.linalg.norm(x - y, axis=-1)"])
def test_sums_store_no_summands(source):
    loop = options_of(source, sample((5, 40)), sample((5, 40)))
    assert StageKind.chain not in kinds(loop)
    assert not any(operand.role is Role.slot and not operand.per_row for operand in loop.operands)


@pytest.mark.parametrize(
    ("source", "fits"), [("np.maximum(x @ y + z, 0)", True), ("x @ y + z", True), ("np.tanh(x @ y) + z", False)]
)
def test_a_matmul_adds_its_bias_in_registers(source, fits):
    post_ops = options_of(source, sample((5, 7)), sample((7, 9)), sample(9)).post_ops
    assert (post_ops is not None and post_ops.addend is not None) == fits


def instructions(loop):
    return [instruction.kernel for stage in loop.stages for instruction in stage.options.code]


def test_a_copy_has_no_stage():
    assert options_of("x.T", sample((3, 4))).stages == []


@pytest.mark.parametrize(("source", "is_alone"), [("x + y", True), ("np.exp(x)", True), ("x * y + x", False)])
def test_a_lone_op_is_a_plain_loop(source, is_alone):
    (chain,) = options_of(source, sample(9), sample(9)).stages
    assert (chain.options.single_op is not None) == is_alone


@pytest.mark.parametrize(
    ("source", "dtype", "name"),
    [
        ("np.isnan(x)", "f4", "isnan"),
        ("x < y", "i1", "less"),
        ("np.logical_not(x)", "i8", "equal"),
        ("np.logical_xor(x, y)", "i2", "just_one"),
        ("abs(x)", "?", "logical_or"),
        ("np.isfinite(x)", "i4", "copy"),
        ("x < y, (x < y) * x", "i4", None),
        ("np.logical_or(x, y)", "f4", None),
    ],
)
def test_so_is_a_lone_predicate_or_a_fill(source, dtype, name):
    (chain,) = options_of(source, sample(9, dtype), sample(9, dtype)).stages
    assert (chain.options.single_op and chain.options.single_op.kernel.name) == name


def test_float16_nextafter_needs_no_cast():
    assert kinds(options_of("np.nextafter(x, y)", sample(9, "f2"), sample(9, "f2"))) == [StageKind.chain]


def test_a_check_that_names_no_index_counts_none():
    (program,) = records_of(xrt.compile(np.power, strict=True), sample(9, "i4"), np.ones(9, "i4"))
    loops = [step.options for step in program.steps if step.kind == "loop"]
    assert loops and all(StageKind.iota not in kinds(loop) for loop in loops)


def test_light_ops_stay_in_registers_and_take_constants_and_loads_directly():
    loop = options_of("(x + 1) * 3", sample(9))
    assert [(kernel.name, kernel.source) for kernel in instructions(loop)[:3]] == [
        ("load0", FROM_OPERAND),
        ("add", FROM_CONSTANT),
        ("multiply", FROM_CONSTANT),
    ]


def test_a_long_chain_reuses_a_few_strips():
    loop = options_of("np.sin(" * 12 + "x" + ")" * 12, sample(9))
    assert [operand.role for operand in loop.operands[2:]] == [Role.temporary] * 2


def test_costs_follow_the_work():
    """They decide how many threads a call gets."""
    x = sample((9, 9))
    costs = [options_of(source, x, x.copy()).nanoseconds for source in ("x + y", "x / y", "np.arctan2(x, y)")]
    assert costs[0] < costs[1] < costs[2]
    assert options_of("x.T + y", x, x.copy()).nanoseconds > costs[0]


@pytest.mark.parametrize(("source", "role"), [("(x * y).max(0)", Role.load), ("x * y", Role.store)])
def test_a_reduction_follows_its_fullest_load_and_a_map_its_store(source, role):
    loop = options_of(source, sample(9), sample((5, 9)))
    assert (loop.operands[loop.leader].role, loop.leader > 0) == (role, True)


@pytest.mark.parametrize(
    ("source", "dtype", "functors"),
    [
        ("x * x + y", "f4", ["square", "add"]),
        ("np.clip(x, -1, 6)", "f4", ["at_least", "at_most"]),
        ("np.maximum(x, 0) + y", "f4", ["rectify", "add"]),
        ("np.where(x > y, x, 0)", "f4", ["less", "bitwise_and"]),
        ("np.where(x > y, np.float32(2), np.float32(3))", "f4", ["less", "bitwise_and", "bitwise_xor"]),
        ("np.where(True, x, y) + 1", "f4", ["bitwise_xor", "bitwise_and", "bitwise_xor", "add"]),
        ("x | y", "?", ["logical_or"]),
        ("x.astype(np.uint32) + 1", "i4", ["add"]),
    ],
)
def test_ops_become_their_cheapest_instructions(source, dtype, functors):
    names = [kernel.name for kernel in instructions(options_of(source, sample(9, dtype), sample(9, dtype)))]
    assert [name for name in names if not name.startswith(("load", "store", "stop"))] == functors


@pytest.mark.parametrize(
    ("source", "taken"),
    [
        ("xrt.softmax(x * 3 + y)", {"addend"}),
        ("xrt.layer_norm(x + y, z, w)", {"addend", "gain", "bias"}),
        ("xrt.rms_norm(x, z)", {"gain"}),
    ],
)
def test_a_row_kernel_takes_in_the_ops_around_it(source, taken):
    (stage,) = options_of(source, sample((5, 40)), sample((5, 40)), sample(40), sample(40)).stages
    assert {name for name in ("addend", "gain", "bias") if getattr(stage.options, name) is not None} == taken


def test_a_sum_leaves_a_product_of_registers_to_its_chain():
    loop = options_of("np.sum((x + 1) * (y + 2), -1)", sample((5, 40)), sample((5, 40)))
    assert [operand.role for operand in loop.operands].count(Role.slot) == 1
