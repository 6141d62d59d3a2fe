"""What a loop leaves out. A wrong choice here gives right results, only slowly."""

import pytest
from programs import records_of
from support import formula, sample

import xruntime as xrt
from xruntime._native import FROM_OPERAND, Backend, DType, Form, Role, StageKind


def options_of(source, *arrays):
    (program,) = records_of(xrt.compile(formula(source)), *arrays)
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
    ("source", "fits"), [("np.maximum(x @ y + z, 0)", True), ("x @ y + z", True), ("np.tanh(x @ y + z)", False)]
)
def test_a_matmul_adds_its_bias_in_registers(source, fits):
    post_ops = options_of(source, sample((5, 7)), sample((7, 9)), sample(9)).post_ops
    assert (post_ops is not None and post_ops.addend is not None) == fits
