"""What ONNX Runtime's quantisers make of small models."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import xruntime as xrt

from .models import parse
from .nodes import normal, reference_session

IMAGES = """(float[n, 3, h, w] x) => (float[n, 10] y)
    <float low = {0}, float high = {2}, int64[8] border = {0, 0, 1, 1, 0, 0, 1, 1}, float[4] twice = {1, 1, 2, 2}> {
    a = Conv<pads = [1, 1, 1, 1]>(x, first, bias)  b = Clip(a, low, high)  c = MaxPool<kernel_shape = [2, 2]>(b)
    padded = Pad(c, border)  d = Conv<group = 8>(padded, depthwise)  e = LeakyRelu(d)  f = Sigmoid(c)
    gated = Mul(e, f)  sum = Add(gated, c)  both = Concat<axis = 1>(sum, f)  large = Resize(both, , twice)
    i = AveragePool<kernel_shape = [3, 3]>(large)  j = GlobalAveragePool(i)  k = Flatten(j)
    scores = Gemm<transB = 1>(k, head, shift)  m = Relu(scores)  y = Softmax(m) }"""
IMAGE_WEIGHTS = {"first": (8, 3, 3, 3), "bias": (8,), "depthwise": (8, 1, 3, 3), "head": (10, 16), "shift": (10,)}
TEXT = """(int64[n, t] x) => (float[n, t, 32] y) {
    a = Gather(table, x)  b = MatMul(a, up)  c = Add(b, bias)  d = Relu(c)  y = MatMul(d, down) }"""
TEXT_WEIGHTS = {"table": (50, 32), "up": (32, 80), "bias": (80,), "down": (80, 32)}


def images(*shape):
    return {"x": normal(0, shape[0], 3, *shape[1:])}


def tokens(*shape):
    return {"x": np.random.default_rng(0).integers(0, 50, shape[:2])}


MODELS = {"images": (IMAGES, IMAGE_WEIGHTS, images), "text": (TEXT, TEXT_WEIGHTS, tokens)}


def float_model(name):
    text, weights, _ = MODELS[name]
    model = parse(text, 21)
    del model.opset_import[1:]
    for seed, (title, shape) in enumerate(weights.items()):
        model.graph.initializer.append(onnx.numpy_helper.from_array(normal(seed, *shape) / 3, title))
    return model


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feed):
        self.feeds = iter([feed])

    def get_next(self):
        return next(self.feeds, None)


def check(model, name, wanted, tolerance):
    """`tolerance` is relative to the largest result."""
    assert wanted <= {node.op_type for node in model.graph.node}
    runtime, session = xrt.Runtime(xrt.load_onnx(model)), reference_session(model)
    for shape in [(2, 8, 8), (1, 5, 11)]:
        feed = MODELS[name][2](*shape)
        (expected,) = session.run(None, feed)
        np.testing.assert_allclose(runtime(**feed), expected, rtol=0, atol=tolerance * abs(expected).max(), strict=True)


# The weights have 7 bits, since ONNX Runtime's own sums saturate on some CPUs.
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("form", "activations", "weights", "per_channel"),
    [
        (QuantFormat.QDQ, QuantType.QUInt8, QuantType.QInt8, True),
        (QuantFormat.QDQ, QuantType.QInt8, QuantType.QInt8, False),
        (QuantFormat.QDQ, QuantType.QUInt16, QuantType.QInt4, True),
        (QuantFormat.QOperator, QuantType.QUInt8, QuantType.QInt8, True),
        (QuantFormat.QOperator, QuantType.QUInt8, QuantType.QUInt8, False),
    ],
)
def test_static(name, form, activations, weights, per_channel, tmp_path):
    onnx.save(float_model(name), path := tmp_path / "model.onnx")
    options = {"activation_type": activations, "weight_type": weights, "per_channel": per_channel, "reduce_range": True}
    quantization.quantize_static(path, path, Samples(MODELS[name][2](4, 9, 9)), form, **options)
    operators = {"images": {"QLinearConv", "QGemm", "QLinearConcat"}, "text": {"QLinearMatMul", "QLinearAdd"}}[name]
    check(onnx.load(path), name, {"DequantizeLinear"} if form == QuantFormat.QDQ else operators, 0.02)


@pytest.mark.parametrize(("name", "wanted"), [("images", "ConvInteger"), ("text", "MatMulInteger")])
def test_dynamic(name, wanted, tmp_path):
    onnx.save(float_model(name), path := tmp_path / "model.onnx")
    quantization.quantize_dynamic(path, path, weight_type=QuantType.QUInt8)
    check(onnx.load(path), name, {wanted}, 1e-3)


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({"op_types_to_quantize": ("MatMul", "Gather")}, {"MatMulNBits", "GatherBlockQuantized"}),
        ({"bits": 8, "is_symmetric": True}, {"MatMulNBits"}),
        ({"quant_format": QuantFormat.QDQ}, {"DequantizeLinear"}),
    ],
)
def test_weights_only(options, wanted):
    quantizer = MatMulNBitsQuantizer(float_model("text"), block_size=32, **options)
    quantizer.process()
    check(quantizer.model.model, "text", wanted, 1e-5)


def test_bnb4():
    quantizer = MatMulBnb4Quantizer(float_model("text"), MatMulBnb4Quantizer.NF4, 64)
    quantizer.process()
    check(quantizer.model.model, "text", {"MatMulBnb4"}, 1e-5)


@pytest.mark.parametrize("backend", xrt.backends())
def test_a_clip_before_quantisation_is_kept(backend):
    model = parse("""(float[n, 4] x) => (uint8[n, 4] y)
        <int8[4, 4] w = {1,0,0,0, 0,1,0,0, 0,0,1,0, 0,0,0,1}, float one = {1}, float high = {6}, uint8 zero = {100}> {
        q = QuantizeLinear(x, one, zero)  a = DequantizeLinear(q, one, zero)  b = DequantizeLinear(w, one)
        c = MatMul(a, b)  d = Clip(c, one, high)  y = QuantizeLinear(d, one, zero) }""")
    assert xrt.Runtime(xrt.load_onnx(model), backend=backend)([[-9, 2, 5, 50]]).tolist() == [[101, 102, 105, 106]]
