"""Sequences and optionals within a model, beside ONNX Runtime."""

import numpy as np
import pytest

import xruntime as xrt

from .models import Pair, floats, parse, run


def test_a_list_that_a_loop_fills_needs_no_plan_for_each_length(backend, lowerings):
    model = parse("""(float[n, 2] x) => (float[?, 2] y, int64 count) {
        rows = SplitToSequence(x)  passes = SequenceLength(rows)  empty = SequenceEmpty()
        filled, same = Loop(passes, , empty, rows) <body = b (int64 i, bool c, seq(float[]) held, seq(float[]) given) =>
                (bool d, seq(float[]) more, seq(float[]) kept) {
            d = Identity(c)  kept = Identity(given)  row = SequenceAt(given, i)  minus = Neg(row)
            both = Concat<axis=0>(row, minus)  more = SequenceInsert(held, both) }>
        y = ConcatFromSequence<axis=0>(filled)  count = SequenceLength(same) }""")
    pair = Pair(model, backend=backend)
    for n in (3, 1, 40):
        lowerings.clear()
        pair.check(x=floats(n, 2))
    assert lowerings == []
    assert "SequenceAt" in pair.runtime.explain(floats(3, 2))


@pytest.mark.parametrize("split", [np.array(2), np.array([1, 0, 4])])
def test_inserting_erasing_and_joining(split):
    pair = Pair(
        parse(f"""(float[n, 5] x, int64{"[3]" * split.ndim} split, int64 at) => (float[?, ?] y, float[?, ?] z) {{
            parts = SplitToSequence<axis=-1>(x, split)  more = SequenceInsert(parts, x, at)  fewer = SequenceErase(more)
            y = ConcatFromSequence<axis=1>(fewer)  twice = SequenceConstruct(x, x, y)  z = SequenceAt(twice, at) }}""")
    )
    for at in (0, 2, -1, -3):
        x = floats(2, 5)
        assert not any(np.shares_memory(x, y) for y in pair.check(x=x, split=split, at=np.array(at)))
    with pytest.raises(IndexError, match=r"SequenceInsert at .*position 4 is out of bounds for a sequence of 3"):
        pair.runtime(x, split, 4)


def test_an_optional_that_a_branch_fills():
    model = parse("""(float[n] x, bool c) => (float[n] y) {
        maybe = If(c) <then_branch = t () => (optional(float[]) a) { a = Optional(x) },
                       else_branch = e () => (optional(float[]) b) { b = Optional<type: type_proto = float[]>() }>
        has = OptionalHasElement(maybe)
        y = If(has) <then_branch = t () => (float[] u) { u = OptionalGetElement(maybe) },
                     else_branch = e () => (float[] v) { v = Neg(x) }> }""")
    pair = Pair(model)
    for chosen in (True, False, True):
        pair.check(x=floats(3), c=np.array(chosen))


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("y = Add(s, s)", xrt.DTypeError, "needs tensors"),
        ("y = SequenceLength(x)", xrt.DTypeError, "needs a sequence"),
        ("e = SequenceEmpty()  y = ConcatFromSequence<axis=0>(e)", xrt.ShapeError, "at least one"),
        (
            "y = If(s) <then_branch = t () => (float[] x) {}, else_branch = e () => (float[] x) {}>",
            xrt.DTypeError,
            "If",
        ),
        ("y = Scan(s) <num_scan_inputs=1, body = b (float r) => (float[] x) {}>", xrt.DTypeError, "Scan"),
        ("y = Scan(x) <num_scan_inputs=1, body = b (float r) => (float[] s) {}>", xrt.DTypeError, "only tensors"),
    ],
)
def test_a_sequence_where_a_tensor_belongs(body, error, message):
    with pytest.raises(error, match=message):
        run(f"s = SequenceConstruct(x)  {body}", x=floats(2))


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("y = Identity(s)", "sequence"),
        ("y = Optional(x)", "optional"),
        ("o = Optional(s)  y = OptionalGetElement(o)", "sequence"),
        ("y = If(c) <then_branch = t () => (float[] s) {}, else_branch = e () => (float[] s) {}>", "sequence"),
        ("y = Loop(, c, s) <body = b (int64 i, bool d, float[] held) => (bool d, float[] held) {}>", "sequence"),
        ("y = Scan(s, x) <num_scan_inputs=1, body = b (float[] held, float r) => (float[] held) {}>", "sequence"),
    ],
)
def test_an_output_that_is_no_tensor_is_refused_at_load_whatever_is_declared(body, kind):
    with pytest.raises(xrt.UnsupportedError, match=f"type {kind}, as in 'y'"):
        xrt.load_onnx(parse(f"(float[n] x, bool c) => (float[n] y) {{ s = SequenceConstruct(x)  {body} }}"))
