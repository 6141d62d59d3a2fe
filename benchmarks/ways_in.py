"""Each feature through each way in: on a tiny input, on a usual one, and on ten times that."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from tables import table
from timing import seconds

import xruntime as xrt
import xruntime.ort

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.standard_normal(shape, np.float32) / 8


class Feature(NamedTuple):
    shape: list  # of the input. The work is in proportion to "n"
    sizes: tuple[int, int]  # the tiny and the usual "n"
    function: Callable | None  # of the input and the weights, unless only ONNX has the feature
    nodes: str  # the same in ONNX's text, from x to y
    weights: dict = {}  # noqa: RUF012
    precision: str | None = None


def halved_until_small(x):
    return xrt.while_loop(lambda y: abs(y).max() > 1e-3, lambda y: y * 0.5, x)


def running_average(x, start):
    return xrt.scan(lambda state, row: ((state + row) * 0.5,) * 2, start, x)[1]


def dense(precision):
    return Feature(["n", 512], (1, 128), lambda x, w: x @ w, "y = MatMul(x, w)", {"w": floats(512, 1024)}, precision)


FEATURES = {
    "Convolution and pool": Feature(
        [1, 32, "n", 56],
        (2, 56),
        lambda x, w: xrt.max_pool(np.maximum(xrt.conv(x, w, padding=1), 0), 2),
        "c = Conv<pads = [1, 1, 1, 1]>(x, w) r = Relu(c) y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)",
        {"w": floats(64, 32, 3, 3)},
    ),
    "Depthwise convolution": Feature(
        [1, 96, "n", 56],
        (2, 56),
        lambda x, w: xrt.conv(x, w, padding=1, groups=96),
        "y = Conv<pads = [1, 1, 1, 1], group = 96>(x, w)",
        {"w": floats(96, 1, 3, 3)},
    ),
    "Transposed convolution": Feature(
        [1, 64, "n"],
        (2, 1000),
        lambda x, w: xrt.conv_transpose(x, w, stride=4, padding=2),
        "y = ConvTranspose<strides = [4], pads = [2, 2]>(x, w)",
        {"w": floats(64, 32, 8)},
    ),
    "Linear resize": Feature(
        [1, 3, "n", 320],
        (2, 240),
        lambda x: xrt.resize(x, scale=2, mode="linear"),
        's = Constant<value_floats = [1.0, 1.0, 2.0, 2.0]>() y = Resize<mode = "linear">(x, , s)',
    ),
    "Attention, by keys": Feature(
        [1, 8, "n", 64],
        (2, 512),
        lambda x, q: xrt.attention(q, x, x),
        "y = Attention(q, x, x)",
        {"q": floats(1, 8, 32, 64)},
    ),
    "RMS norm": Feature(
        ["n", 768],
        (1, 128),
        lambda x, w: xrt.rms_norm(x, w, eps=1e-5),
        "y = RMSNormalization(x, w)",
        {"w": floats(768)},
    ),
    "Quantised product": Feature(
        ["n", 512],
        (1, 128),
        lambda x, w: xrt.dequantize(xrt.quantize(x, 2**-8), 2**-8) @ xrt.dequantize(w, 2**-8),
        """s = Constant<value_float = 0.00390625>() z = Constant<value = int8 {0}>()
        q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, s, z) b = DequantizeLinear(w, s, z) y = MatMul(a, b)""",
        {"w": rng.integers(-127, 127, (512, 1024), np.int8)},
    ),
    "Product in bfloat16": dense("bfloat16"),
    "Product in int8": dense("int8"),
    "Product in int4": dense("int4"),
    "Running sum": Feature(
        ["n", 256], (1, 400), lambda x: np.cumsum(x, axis=0), "a = Constant<value_int = 0>() y = CumSum(x, a)"
    ),
    "Pad by reflection": Feature(
        ["n", 256],
        (3, 400),
        lambda x: np.pad(x, 2, mode="reflect"),
        'p = Constant<value_ints = [2, 2, 2, 2]>() y = Pad<mode = "reflect">(x, p)',
    ),
    "Selection by a mask": Feature(
        ["n"],
        (10, 100_000),
        lambda x: x[x > 0],
        "z = Constant<value_float = 0.0>() m = Greater(x, z) y = Compress(x, m)",
    ),
    "Top 5": Feature(
        ["n"], (10, 100_000), lambda x: xrt.top_k(x, 5)[0], "k = Constant<value_ints = [5]>() y, i = TopK(x, k)"
    ),
    "Branch": Feature(
        ["n"],
        (10, 100_000),
        lambda x: xrt.cond(x.max() > 0, lambda: np.tanh(x), lambda: -x),
        """z = Constant<value_float = 0.0>() m = ReduceMax<keepdims = 0>(x) c = Greater(m, z)
        y = If(c) <then_branch = a () => (float[n] p) { p = Tanh(x) },
            else_branch = b () => (float[n] q) { q = Neg(x) }>""",
    ),
    "Loop": Feature(
        ["n"],
        (10, 100_000),
        halved_until_small,
        """half = Constant<value_float = 0.5>() least = Constant<value_float = 0.001>()
        go = Constant<value = bool {1}>()
        y = Loop("", go, x) <body = b (int64 i, bool on, float[n] old) => (bool still, float[n] new) {
            new = Mul(old, half) a = Abs(new) m = ReduceMax<keepdims = 0>(a) still = Greater(m, least) }>""",
    ),
    "Scan": Feature(
        ["n", 64],
        (1, 1000),
        running_average,
        """half = Constant<value_float = 0.5>()
        last, y = Scan(start, x) <num_scan_inputs = 1,
            body = b (float[64] s, float[64] r) => (float[64] t, float[64] u) {
                a = Add(s, r) t = Mul(a, half) u = Identity(t) }>""",
        {"start": floats(64)},
    ),
    "LSTM": Feature(
        ["n", 1, 64],
        (1, 100),
        None,
        "y = LSTM<hidden_size = 128>(x, w, r)",
        {"w": floats(1, 512, 64), "r": floats(1, 512, 128)},
    ),
}


def built(feature):
    g = xrt.Subgraph()
    g.mark_output(feature.function(g.input("x", feature.shape), *map(g.constant, feature.weights.values())), "y")
    return xrt.Runtime(g, precision=feature.precision)


def stepwise(feature):
    rt = built(feature)

    def call(x):
        rt.reshape_input("x", x.shape)
        rt.reshape_runtime()
        y = np.empty(rt.shape("y"), np.float32)
        rt.setup({"x": x, "y": y})
        rt.invoke()
        return y

    return call


def compiled(feature):
    function = xrt.compile(feature.function, precision=feature.precision, strict=bool(feature.precision))
    weights = [xrt.constant(weight) for weight in feature.weights.values()]
    return lambda x: function(x, *weights)


def model_of(feature):
    header = (
        f'<ir_version: 10, opset_import: ["": 23]> g (float[{", ".join(map(str, feature.shape))}] x) => (float[] y)'
    )
    model = onnx.parser.parse_model(f"{header} {{ {feature.nodes} }}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, name) for name, w in feature.weights.items())
    return model


def loaded(feature):
    return xrt.Runtime(model_of(feature), precision=feature.precision)


def in_session(feature):
    options = xruntime.ort.SessionOptions()
    if feature.precision:
        options.add_session_config_entry("xruntime.precision", feature.precision)
    session = xruntime.ort.InferenceSession(model_of(feature).SerializeToString(), options)
    return lambda x: session.run(None, {"x": x})[0]


WAYS = {"Builder": built, "Stepwise": stepwise, "compile": compiled, "ONNX": loaded, "xruntime.ort": in_session}


def resident_megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def measured(call, x, want):
    """The microseconds that a call takes, and the megabytes by which it raises the peak of the process."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_megabytes("VmRSS")
    try:
        got = call(x)
    except xrt.StateError:  # the stepwise calls cannot bind a result whose size the data decide
        return None, 0.0
    megabytes = resident_megabytes("VmHWM") - before
    np.testing.assert_allclose(got, want, 1e-4, 1e-4)
    return seconds(lambda: call(x), 0.1) * 1e6, megabytes


def rows():
    for name, feature in FEATURES.items():
        tiny, usual = feature.sizes
        calls = [way(feature) if feature.function or way in (loaded, in_session) else None for way in WAYS.values()]
        first = loaded(feature)
        for size, n in {"tiny": tiny, "usual": usual, "ten times": 10 * usual}.items():
            x = floats(*[n if dim == "n" else dim for dim in feature.shape])
            want = first(x)
            first.trim()
            times, megabytes = zip(*[measured(call, x, want) if call else (None, 0) for call in calls], strict=True)
            yield name, size, *times, f"{(x.nbytes + want.nbytes) / 1e6:.1f}", f"{max(megabytes):.1f}"


if __name__ == "__main__":
    print("Times are microseconds a call.")
    table(["Feature", "Size", *WAYS, "Input and result, MB", "New memory, MB"], rows())
