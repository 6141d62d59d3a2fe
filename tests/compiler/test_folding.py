"""What depends on constants alone is computed once, and held once."""

import gc
import pickle
import tracemalloc

import numpy as np
import pytest
from programs import plan_of, records_of
from support import assert_equal, assert_same, sample, whole_numbers

import xruntime as xrt
from xruntime._native import BufferKind


def runtime_of(function, dtype=np.float32, **options):
    """`function(x, c)`, where `c` makes a constant of the graph, so that NumPy cannot do the work first."""
    g = xrt.Subgraph()
    g.mark_output(function(g.input("x", [None, None], dtype), g.constant))
    return xrt.Runtime(g, **options)


@pytest.mark.parametrize("size", [8, 1024])
@pytest.mark.parametrize(
    "source",
    [
        "c(w) * 2",
        "(c(w) * c(w[0]) + 1).T",
        "c(w.astype(np.float16)).astype(np.float32)",
        "(c(w.astype(np.int8)) - 1) * c(w[0])",
        "xp.concatenate([c(w[:, :3]), c(w[:, 3:]) * 2], 1)",
        "c(w) + c(w[:, :2]) @ c(w[:2])",
        "c(w) - c(w).max(0)",
        "xp.tril(c(w))",
        "c(w).reshape(2, -1, len(w)).transpose(1, 0, 2).reshape(w.shape)",
        "c(w)[c(np.arange(len(w))[::-1])]",
    ],
)
def test_a_computed_weight_is_folded_and_packed(source, size):
    w, x = whole_numbers((size, size)), whole_numbers((3, size), seed=1)
    rt = runtime_of(lambda x, c: x @ eval(source, {"c": c, "w": w, "xp": xrt, "np": np}))
    (step,) = records_of(rt, x)[-1].steps
    right = step.accesses[-1]
    assert (right.buffer, len(set(right.strides))) == (BufferKind.weight, 1)  # a packed operand has no strides
    assert_equal(rt(x), x @ eval(source, {"c": np.asarray, "w": w, "xp": np, "np": np}))


def test_a_weight_is_converted_to_the_dtype_of_its_input_once():
    w, x = whole_numbers((300, 300)), whole_numbers((3, 300), np.float64)
    rt = runtime_of(lambda x, c: x @ w, np.float64)
    assert plan_of(rt, x).kinds == ["matmul"]
    assert_equal(rt(x), x @ w)


def test_folding_changes_no_bits(native_backend):
    def function(x, w):
        return x + xrt.softmax(np.sin(w) * np.exp(w), -1) @ np.tanh(w.T)

    w, x = sample((70, 70)), np.zeros((1, 70), np.float32)
    folded = runtime_of(lambda x, c: function(x, c(w)), backend=native_backend)
    assert plan_of(folded, x).kinds == ["elementwise"]
    assert_same(folded(x), xrt.compile(function, strict=True, backend=native_backend)(x, w))


def test_what_is_far_larger_than_its_constants_is_not_folded():
    column = whole_numbers((2000, 1))
    rt = runtime_of(lambda x, c: x + c(column) * c(column.T))
    (step,) = records_of(rt, x := np.ones((1, 1), np.float32))[-1].steps
    assert [access.buffer for access in step.accesses].count(BufferKind.weight) == 2
    assert_equal(rt(x), 1 + column * column.T)


def test_a_constant_index_out_of_range_raises_on_every_call(backend):
    rt = runtime_of(lambda x, c: x + c(np.ones(3, np.float32))[c(np.array([1, 5])) * 2], backend=backend)
    for _ in range(2):
        with pytest.raises(IndexError, match="index 10 is out of bounds"):
            rt(np.ones((1, 2), np.float32))


def arrays_held(build):
    """The bytes of NumPy's own allocations that a runtime keeps. Packed weights are not among them."""
    tracemalloc.start()
    try:
        rt = build()
        gc.collect()
        return rt, tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "source",
    [
        "(c(w) * 2 + 1) * 3",
        "(c(w) * c(w[0])).T",
        "c(w.astype('f2')).astype('f4')",
        "c(w.astype('f2'))",
        "c(w).reshape(2, 8, -1).transpose(1, 2, 0).reshape(w.shape)",
    ],
)
def test_only_the_packed_form_of_a_folded_weight_is_kept(source):
    w, x = whole_numbers((1024, 1024)), whole_numbers((3, 1024))

    def build():
        rt = runtime_of(lambda x, c: x @ eval(source, {"c": c, "w": w}))
        rt(x)
        return rt

    rt, held = arrays_held(build)
    assert held < 0.25 * w.nbytes
    assert_equal(pickle.loads(pickle.dumps(rt))(x), x @ eval(source, {"c": np.asarray, "w": w}))


def test_a_second_variant_finds_the_folded_weight_again():
    w = whole_numbers((100, 100))
    rt = runtime_of(lambda x, c: x[0] * c(w.astype(np.int16)))
    assert len(records_of(rt, whole_numbers((3, 100)))) == 2
    assert len(records_of(rt, whole_numbers((3, 1)))) == 1


def test_tensors_that_were_folded_away_keep_their_shapes_and_their_nans():
    w = np.ones((80, 70), np.float32)
    w[3, 4] = -1
    g = xrt.Subgraph()
    doubled = g.constant(w) * 2
    g.mark_output(g.input("x", [2, 80]) @ np.fmax(np.sqrt(doubled + 1), 0))
    rt, x = xrt.Runtime(g), np.zeros((2, 80), np.float32)
    assert rt.shape(doubled) == rt.shape("multiply_1") == (80, 70)
    assert not rt(x).any()
    rt.nan_check = True
    with pytest.raises(xrt.NaNError, match=r"sqrt.*\(3, 4\)"):
        rt(x)


def test_a_weight_is_not_taken_for_an_earlier_one_at_the_same_address():
    x = np.ones((1, 80), np.float32)
    runtimes = []
    for value in range(8):
        runtimes.append(runtime_of(lambda x, c, value=value: x * (c(np.full((80, 80), value, np.float32)) + 1)))
        gc.collect(0)
    assert [rt(x)[0, 0] for rt in runtimes] == list(range(1, 9))


def test_a_weight_that_took_in_a_batch_norm_is_held_once():
    onnx = pytest.importorskip("onnx")
    w, ones = whole_numbers((256, 256, 2, 2)), np.ones(256, np.float32)
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 17]> g (float[1, 256, 2, 2] x) => (float[1, 256, 1, 1] y) {
            c = Conv(x, w)  y = BatchNormalization<epsilon=0.0>(c, two, one, one, one) }"""
    )
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, (w, ones, 2 * ones), ("w", "one", "two")))
    xrt.load_onnx(model)  # which imports the front end
    rt, held = arrays_held(lambda: xrt.Runtime(xrt.load_onnx(model)))
    assert held < 0.5 * w.nbytes
    assert_equal(rt(np.ones((1, 256, 2, 2), np.float32)).ravel(), (w.sum((1, 2, 3)) - 1) * 2 + 1)
