"""What a loop leaves out. A wrong choice here gives right results, only slowly."""

import pytest
from support import formula, sample

import xruntime as xrt
from xruntime.backends import native
from xruntime.backends.ports import LOAD, SLOT, TEMPORARY
from xruntime.backends.tiles import TileProgram


@pytest.fixture
def program_of(monkeypatch):
    made = []
    monkeypatch.setattr(native, "TileProgram", lambda *args: made.append(TileProgram(*args)) or made[-1])

    def program_of(source, *arrays):
        xrt.compile(formula(source))(*arrays)
        (program,) = made
        return program

    return program_of


def kinds(program):
    return [stage.operations[0].kind for stage in program.stages if not stage.operations[0].per_row]


def test_a_chain_stays_in_the_banks(program_of):
    if not xrt._native.Backend.named(xrt.backends()[0]).handler("store", 6, 0, 2, -1):
        pytest.skip("this build has one bank")
    source = "((t := np.maximum(x * y + z, 0)) - x) * (t + y) * 0.5 + t"
    (run,) = program_of(source, *[sample(9)] * 3).stages
    ports = [port for _, *used in run.code for port in used if port]
    assert sum(port.role == LOAD for port in ports) == 3
    assert not any(port.role == TEMPORARY for port in ports)


@pytest.mark.parametrize("source", ["np.where(x, y, y * 2) > 1", "x.view(np.uint8).astype(np.float32) * y"])
def test_bytes_need_no_stage_of_their_own(source, program_of):
    assert kinds(program_of(source, sample(9, bool), sample(9))) == ["run"]


@pytest.mark.parametrize("source", ["np.sum(x * y, -1)", "np.var(x, -1)", "np.linalg.norm(x - y, axis=-1)"])
def test_sums_store_no_terms(source, program_of):
    program = program_of(source, sample((5, 40)), sample((5, 40)))
    assert "run" not in kinds(program)
    assert not any(port.role == SLOT and not port.per_row for stage in program.stages for port in stage.writes)


@pytest.mark.parametrize(
    ("source", "finishes"), [("np.maximum(x @ y + z, 0)", True), ("x @ y + z", True), ("np.tanh(x @ y + z)", False)]
)
def test_a_product_adds_its_bias_in_registers(source, finishes, program_of):
    out, addend, _ = program_of(source, sample((5, 7)), sample((7, 9)), sample(9)).shortcut
    assert (out >= 0, addend >= 0) == (finishes, finishes)
