"""Small valid models with their inputs, for the fuzzers to damage."""

import functools
import warnings

import numpy as np
import onnx

from .models import floats, function, parse
from .test_recurrent import layer


def specimen(graph, weights, *arrays, opset=21, functions=""):
    model = parse(graph, opset, functions)
    model.opset_import.add(domain="com.microsoft", version=1)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items())
    return model, list(arrays)


def whole(dtype, *shape):
    return np.random.default_rng(shape).integers(-20 * (dtype == np.int8), 40, shape).astype(dtype)


def layers():
    yield specimen(
        """(float[n, 4, h, w] x) => (float[n, 5] y) {
        a = Conv<pads=[1, 1, 1, 1], strides=[1, 1], group=1>(x, k, c)
        b = BatchNormalization(a, c, c, c, v) r = Relu(b)
        d = Conv<group=16, dilations=[1, 1], kernel_shape=[3, 3]>(r, deep)
        p = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(d) u = ConvTranspose<strides=[2, 2]>(p, up)
        m = GlobalAveragePool(u) f = Flatten<axis=1>(m) y = Gemm<transB=1>(f, w) }""",
        {"k": floats(16, 4, 3, 3), "c": floats(16), "v": abs(floats(16)), "deep": floats(16, 1, 3, 3)}
        | {"up": floats(16, 3, 2, 2), "w": floats(5, 3)},
        floats(1, 4, 8, 8),
    )
    yield specimen(
        """(int64[n, t] ids) => (float[n, 2, t, 4] y) {
        e = Gather(table, ids) x = LayerNormalization<axis=-1>(e, gain, gain) p = MatMul(x, w)
        r = Reshape(p, shape) h = Transpose<perm=[0, 2, 1, 3]>(r) q, k, v = Split<axis=1, num_outputs=3>(h)
        t = Transpose<perm=[0, 1, 3, 2]>(k) s = MatMul(q, t) a = Softmax<axis=-1>(s) y = MatMul(a, v) }""",
        {"table": floats(40, 8), "gain": floats(8), "w": floats(8, 24), "shape": [0, 0, 6, 4]},
        whole(np.int64, 2, 3),
    )
    for kind, gates in [("RNN", ""), ("GRU", ", linear_before_reset=1"), ("LSTM", ", clip=0.7")]:
        model, ways, states = layer(kind, f'direction="bidirectional"{gates}', full=True)
        yield model, [floats(4, 2, 3), np.int32([4, 2]), *[floats(ways, 2, 5) for _ in states]]
        yield layer(kind, 'direction="reverse"', full=False)[0], [floats(4, 2, 3)]


def quantized():
    scales = {"s": np.float32(0.25), "z": np.uint8(3), "ws": abs(floats(8)) / 50, "wz": np.zeros(8, np.int8)}
    matrix, kernel = {"w": whole(np.int8, 16, 8)}, {"w": whole(np.int8, 8, 4, 3, 3), "b": whole(np.int32, 8)}
    for body, weights, shape in [
        ("r = QLinearMatMul(q, s, z, w, ws, wz, s, z) y = Cast<to=1>(r)", matrix, (3, 16)),
        ("r = MatMulInteger(q, w, z, wz) y = Cast<to=1>(r)", matrix, (3, 16)),
        ("y = com.microsoft.DynamicQuantizeMatMul(x, w, ws, wz)", matrix, (3, 16)),
        ("a = DequantizeLinear(q, s, z) m = DequantizeLinear<axis=1>(w, ws, wz) y = MatMul(a, m)", matrix, (3, 16)),
        ("r = QLinearConv<pads=[1, 1, 1, 1]>(q, s, z, w, ws, wz, s, z, b) y = Cast<to=1>(r)", kernel, (1, 4, 5, 5)),
        ("r = ConvInteger<strides=[2, 2]>(q, w, z) y = Cast<to=1>(r)", kernel, (1, 4, 5, 5)),
        ("a = DequantizeLinear(q, s, z) m = DequantizeLinear<axis=0>(w, ws, wz) y = Conv(a, m)", kernel, (1, 4, 5, 5)),
        (
            "y = com.microsoft.MatMulNBits<K=64, N=8, bits=4, block_size=32>(x, w, each, points)",
            {"w": whole(np.uint8, 8, 2, 16), "each": floats(16), "points": whole(np.uint8, 8)},
            (3, 64),
        ),
    ]:
        graph = f"(float{['?'] * len(shape)} x) => (float[] y) {{ q = QuantizeLinear(x, s, z) {body} }}"
        yield specimen(graph.replace("'", ""), scales | weights, floats(*shape))


def trees():
    nodes = """nodes_treeids=[0, 0, 0, 0, 0, 1], nodes_nodeids=[0, 1, 2, 3, 4, 0], nodes_featureids=[0, 2, 0, 0, 0, 0],
        nodes_modes=["BRANCH_LEQ", "BRANCH_GT", "LEAF", "LEAF", "LEAF", "LEAF"],
        nodes_values=[0.1, -0.2, 0.0, 0.0, 0.0, 0.0], nodes_missing_value_tracks_true=[0, 1, 0, 0, 0, 0],
        nodes_truenodeids=[1, 3, 0, 0, 0, 0], nodes_falsenodeids=[2, 4, 0, 0, 0, 0], base_values=[0.5, 0.1, 0.2],
        X_treeids=[0, 0, 0, 1], X_nodeids=[2, 3, 4, 0], X_ids=[0, 1, 2, 1], X_weights=[1.0, 2.0, 3.0, 0.25]"""
    for outputs, node, word in [
        ("float[n, 3] y", "y = ai.onnx.ml.TreeEnsembleRegressor<n_targets=3", "target"),
        ("int64[n] c, float[n, 3] y", "c, y = ai.onnx.ml.TreeEnsembleClassifier<classlabels_int64s=[4, 5, 6]", "class"),
    ]:
        graph = f"(float[n, 3] x) => ({outputs}) {{ {node}, {nodes.replace('X', word)}>(x) }}"
        yield specimen(graph, {}, floats(11, 3))


def control_flow():
    yield specimen(
        """(float[n, 4] x) => (float[] y, float[] all) {
        y, all = Loop(passes, , x)<body = each(int64 i, bool go, float[n, 4] a) => (bool on, float[] b, float[] c) {
            on = Identity(go) first = Less(i, one) c = ReduceSum(a)
            b = If(first)<then_branch = yes() => (float[] p) { p = MatMul(a, w) },
                          else_branch = no() => (float[] q) { q = local.Leaky<slope=0.5>(a) }> }> }""",
        {"passes": 3, "one": 1, "w": floats(4, 4)},
        floats(2, 4),
        functions=function("Leaky", "y = LeakyRelu<alpha: float = @slope>(x)", "<slope> (x) => (y)"),
    )
    yield specimen(
        """(float[n, 4] x) => (float[] y, float[] sums, int64[] places) {
        y, sums = Scan<num_scan_inputs=1, scan_input_directions=[1], scan_output_axes=[1],
            body = each(float[4] a, float[4] row) => (float[4] b, float[4] c) { b = Add(a, row) c = Neg(b) }>(start, x)
        positive = Greater(sums, zero) places = NonZero(positive) }""",
        {"start": floats(4), "zero": np.float32(0)},
        floats(3, 4),
    )


@functools.cache
def own_specimens():
    return [*layers(), *quantized(), *trees(), *control_flow()]


@functools.cache
def onnx_specimens():
    """ONNX's node tests, which take a while to make."""
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"):
        cases = [(case.model, list(case.data_sets[0][0])) for case in load_model_tests(kind="node")]
    plain = [(model, xs) for model, xs in cases if all(isinstance(x, (np.ndarray, np.generic)) for x in xs)]
    return [(model, xs) for model, xs in plain if len(model.graph.node) < 12 and sum(x.size for x in xs) < 5000]
