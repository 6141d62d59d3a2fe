"""Each quantised operator, beside ONNX Runtime or exact integer arithmetic."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import xruntime as xrt

from .nodes import agree, node_model, normal, ours, reference_session

on_every_backend = pytest.mark.parametrize("backend", xrt.backends())
BYTES = [np.uint8, np.int8]


def levels(seed, dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max + 1, shape).astype(dtype)


def scales(seed, *shape, dtype=np.float32):
    return np.random.default_rng(seed).uniform(0.01, 0.03, shape).astype(dtype)


def triple(name, seed, dtype, *shape, each=()):
    """A tensor, its scale and its zero point."""
    parts = levels(seed, dtype, *shape), scales(seed, *each), levels(seed + 50, dtype, *each)
    return dict(zip((name, f"{name}_scale", f"{name}_zero"), parts, strict=True))


def weights(arrays):
    return list(arrays)[1:]


@pytest.mark.parametrize("dtype", [*BYTES, np.uint16, np.int16, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(
    ("each", "attributes"),
    [((), {}), ((1,), {}), ((7,), {}), ((3,), {"axis": -3}), ((3, 2, 5), {"block_size": 4})],
)
def test_quantize_and_dequantize(dtype, each, attributes):
    arrays = triple("x", 0, dtype, 3, 7, 5, each=each)
    (floats,) = agree("DequantizeLinear", arrays, stored=arrays, atol=0, **attributes)
    # Halfway between levels, and beyond both ends.
    (back,) = ours("QuantizeLinear", arrays | {"x": floats * 1.25}, stored=weights(arrays), **attributes)
    model = node_model("QuantizeLinear", arrays | {"x": floats}, stored=weights(arrays), **attributes)
    (expected,) = ReferenceEvaluator(model).run(None, {"x": floats * 1.25})
    assert back.tolist() == expected.astype(int).tolist()


@on_every_backend
def test_ties_round_to_even(backend):
    arrays = {"x": np.arange(-40, 40, dtype=np.float32) / 4, "scale": np.float32(0.5), "zero": np.int8(3)}
    (y,) = ours("QuantizeLinear", arrays, stored=weights(arrays), backend=backend)
    assert y.tolist() == [round(n / 2) + 3 for n in range(-40, 40)]


def test_float16_scales():
    arrays = triple("x", 0, np.int8, 4, 6, each=(6,)) | {"x_scale": scales(1, 6, dtype=np.float16)}
    (floats,) = agree("DequantizeLinear", arrays, stored=weights(arrays), atol=0)
    agree("QuantizeLinear", arrays | {"x": floats}, stored=weights(arrays), atol=0)
    assert ours("DequantizeLinear", arrays, opset=23, output_dtype=1)[0].dtype == np.float32


@on_every_backend
@pytest.mark.parametrize("x", [normal(0, 3, 40), abs(normal(1, 9)), -abs(normal(2, 9)), np.zeros(5, np.float32)])
def test_dynamic_quantization(backend, x):
    agree("DynamicQuantizeLinear", {"x": x}, 3, atol=0, backend=backend)


@on_every_backend
@pytest.mark.parametrize("left", BYTES)
@pytest.mark.parametrize("right", BYTES)
def test_integer_products_are_exact_at_the_ends_of_the_range(backend, left, right):
    a, b = levels(0, left, 2, 5, 600), levels(1, right, 600, 19)
    a[0], b[:, 0], b[:, 1] = np.iinfo(left).max, np.iinfo(right).min, np.iinfo(right).max
    for a_zero, b_zero in [(None, None), (left(3), levels(2, right, 19)), (levels(3, left, 2, 5, 1), right(100))]:
        arrays = {"a": a, "b": b, "a_zero": a_zero, "b_zero": b_zero}
        (y,) = ours("MatMulInteger", arrays, stored=("b", "b_zero"), backend=backend)
        a_wide, b_wide = (x.astype(np.int32) - (0 if z is None else z) for x, z in ((a, a_zero), (b, b_zero)))
        np.testing.assert_array_equal(y, a_wide @ b_wide, strict=True)


@on_every_backend
@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("group", [1, 8])
def test_integer_convolution_pads_with_the_zero_point(backend, dtype, group):
    x, w = levels(0, dtype, 2, 8, 6, 5), levels(1, np.int8, 8, 8 // group, 3, 3)
    arrays = {"x": x, "w": w, "x_zero": dtype(77), "w_zero": levels(2, np.int8, 8)}
    (y,) = ours("ConvInteger", arrays, stored=weights(arrays), backend=backend, pads=[1] * 4, group=group)
    taps = w - arrays["w_zero"].astype(float)[:, None, None, None]
    np.testing.assert_array_equal(y, xrt.conv(x - 77.0, taps, padding=1, groups=group).astype(np.int32), strict=True)


def result(dtype, scale=0.05):
    return {"scale": np.float32(scale), "zero": dtype(60)}


def nearly_agree(op_type, arrays, **options):
    """A float that differs in its last bit may round to the next level."""
    (y,) = agree(op_type, arrays, stored=weights(arrays), atol=1, **options)
    assert len(np.unique(y)) > 3


@on_every_backend
@pytest.mark.parametrize("dtype", BYTES)
def test_linear_products(backend, dtype):
    # Weights of 7 bits, since ONNX Runtime's own sums saturate on some CPUs.
    def weight(*shape):
        arrays = triple("w", 1, np.int8, *shape, each=(6,))
        return arrays | {"w": arrays["w"] // 2, "w_zero": np.full(6, 3, np.int8)}

    x, bias = triple("x", 0, dtype, 5, 20), {"bias": levels(2, np.int16, 6).astype(np.int32)}
    nearly_agree("QLinearMatMul", x | weight(20, 6) | result(dtype, 0.3), backend=backend)
    nearly_agree(".QGemm", x | weight(6, 20) | bias | result(dtype, 0.3), transB=1, alpha=0.5, backend=backend)
    agree(".QGemm", x | weight(5, 6) | bias, transA=1, atol=1e-4, backend=backend)
    image = triple("x", 0, dtype, 2, 4, 7, 4) | weight(6, 2, 3, 3) | result(dtype, 0.3) | bias
    nearly_agree("QLinearConv", image, group=2, pads=[1, 0, 1, 2], strides=[2, 1], backend=backend)
    nearly_agree(".QLinearConv", image, group=2, channels_last=1, backend=backend)


@on_every_backend
def test_products_with_a_float_result(backend):
    b = triple("b", 1, np.uint8, 32, 48, each=(48,)) | {"bias": normal(2, 48)}
    agree(".DynamicQuantizeMatMul", {"a": normal(0, 2, 5, 32)} | b, stored=b, atol=1e-4, backend=backend)
    a = triple("a", 0, np.uint8, 2, 5, 32)
    arrays = {name: (a | b)[name] for name in ("a", "b", "a_scale", "b_scale", "a_zero", "b_zero", "bias")}
    agree(".MatMulIntegerToFloat", arrays, stored=b, atol=1e-4, backend=backend)
    parts = a | b | {"mask": np.int32([5, 3]), "a_scale": np.float32(1e-3)}
    arrays = {name: parts[name] for name in ("a", "b", "bias", "a_scale", "b_scale", "mask", "a_zero", "b_zero")}
    agree(".QAttention", arrays, stored=b, atol=1e-4, num_heads=2, backend=backend)


@pytest.mark.parametrize("dtype", BYTES)
def test_other_layers(dtype):
    x, other = triple("x", 0, dtype, 2, 4, 5, 6), triple("other", 1, dtype, 2, 4, 5, 6)
    nearly_agree(".QLinearAdd", x | triple("other", 1, dtype, 6) | result(dtype))
    nearly_agree(".QLinearMul", x | other | result(dtype))
    nearly_agree(".QLinearSigmoid", x | result(dtype, 0.02))
    nearly_agree(".QLinearLeakyRelu", x | result(dtype), alpha=0.2)
    nearly_agree(".QLinearWhere", {"flags": normal(0, 5, 6) > 0} | x | other | result(dtype))
    agree(".QLinearConcat", result(dtype) | x | other, atol=0, axis=1)
    agree(".NhwcMaxPool", {"x": x["x"]}, atol=0, kernel_shape=[2, 3], pads=[1] * 4)
    for channels_last in (0, 1):
        nearly_agree(".QLinearGlobalAveragePool", x | result(dtype), channels_last=channels_last)
        window = {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": channels_last}
        nearly_agree(".QLinearAveragePool", x | result(dtype), channels_last=channels_last, **window)


@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_has_its_own_opset(opset):
    arrays = triple("x", 0, np.uint8, 2, 3, 4) | {"scale": np.float32(1 / 256), "zero": np.uint8(0)}
    model = node_model(".QLinearSoftmax", arrays, stored=weights(arrays), axis=1)
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("opset", opset))
    (expected,) = reference_session(model).run(None, {"x": arrays["x"]})
    np.testing.assert_allclose(xrt.Runtime(xrt.load_onnx(model))(arrays["x"]), expected, atol=1)


def nbits(depth, block_size, bits, zeros, dtype=np.float32):
    blocks = -(-depth // block_size)
    arrays = {"a": normal(0, 2, 3, depth, dtype=dtype), "w": levels(1, np.uint8, 10, blocks, block_size * bits // 8)}
    points = {"packed": levels(3, np.uint8, 10, -(-blocks * bits // 8)), "float": normal(3, 10, blocks) + 4}
    arrays |= {"scales": scales(2, 10, blocks, dtype=dtype) / 2**bits * 16, "zeros": points.get(zeros)}
    return arrays, {"K": depth, "N": 10, "bits": bits, "block_size": block_size}


@on_every_backend
@pytest.mark.parametrize(("depth", "block_size"), [(64, 32), (71, 32), (48, 16), (300, 256)])
@pytest.mark.parametrize(("bits", "zeros"), [(4, None), (4, "packed"), (4, "float"), (8, "packed"), (2, "packed")])
def test_weights_in_blocks(backend, depth, block_size, bits, zeros):
    arrays, attributes = nbits(depth, block_size, bits, zeros)
    arrays |= {"groups": None, "bias": normal(4, 10)}
    agree(".MatMulNBits", arrays, stored=weights(arrays), backend=backend, atol=2e-5, **attributes)


def test_flat_scales_float16_and_reordered_groups():
    arrays, attributes = nbits(64, 16, 4, "packed", np.float16)
    arrays |= {name: arrays[name].ravel() for name in ("scales", "zeros")}
    (result,) = ours(".MatMulNBits", arrays, stored=weights(arrays), **attributes)
    arrays |= {name: np.float32(arrays[name]) for name in ("a", "scales")}  # on Arm, ONNX Runtime would sum in float16
    (expected,) = agree(".MatMulNBits", arrays, stored=weights(arrays), **attributes)
    np.testing.assert_allclose(result, np.float16(expected), rtol=0, atol=4e-3, strict=True)
    arrays, attributes = nbits(64, 16, 4, "float")  # ONNX Runtime misreads packed zero points beside g_idx
    agree(".MatMulNBits", arrays | {"groups": np.arange(64, dtype=np.int32) % 4}, stored=weights(arrays), **attributes)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_bnb4(quant_type):
    arrays = {"a": normal(0, 3, 21), "w": levels(1, np.uint8, 53), "absmax": scales(2, 7) * 50}
    agree(".MatMulBnb4", arrays, stored=weights(arrays), K=21, N=5, block_size=16, quant_type=quant_type)


@on_every_backend
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_lookup_in_packed_bytes(backend, bits, has_zeros):
    arrays = {"table": levels(0, np.uint8, 9, 48 * bits // 8), "ids": np.array([[8, -2, 9]]), "scales": scales(1, 9, 3)}
    arrays["zeros"] = levels(2, np.uint8, 9, -(-3 * bits // 8)) if has_zeros else None
    stored = "table", "scales", "zeros"
    agree(".GatherBlockQuantized", arrays, stored=stored, bits=bits, block_size=16, backend=backend)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 1), (1, 0), (1, 1), (0, 0)])
@pytest.mark.parametrize("shape", [(20, 34), (21, 33)])
def test_lookup_in_4_bit_tensors(dtype, gather_axis, quantize_axis, shape):
    blocks = [-(-size // 16) if axis == quantize_axis else size for axis, size in enumerate(shape)]
    arrays = {"table": levels(0, dtype, *shape), "ids": np.int32([[19, -2, -40]]), "scales": scales(1, *blocks)}
    attributes = {"block_size": 16, "gather_axis": gather_axis, "quantize_axis": quantize_axis}
    for zeros in (None, levels(2, dtype, *blocks)):
        agree(".GatherBlockQuantized", arrays | {"zeros": zeros}, stored=("table", "scales", "zeros"), **attributes)


NBITS, SIZES = nbits(64, 32, 4, "packed")
LEFT = triple("a", 0, np.uint8, 2, 4)


@pytest.mark.parametrize(
    ("op_type", "arrays", "attributes", "message"),
    [
        (".MatMulNBits", NBITS | {"w": NBITS["w"][:, :, 1:]}, SIZES, "300 elements in the packed weights"),
        (".MatMulNBits", NBITS | {"scales": NBITS["scales"][1:]}, SIZES, "18 elements in the scales"),
        (".MatMulNBits", NBITS | {"zeros": NBITS["zeros"][1:]}, SIZES, "9 elements in the zero points"),
        (".MatMulNBits", NBITS, SIZES | {"block_size": 0}, "block_size is 0"),
        (".MatMulBnb4", {"a": NBITS["a"], "w": np.uint8([1]), "m": np.float32([1])},
         {"K": 64, "N": 1, "block_size": 64, "quant_type": 0}, "1 elements in the packed weights"),
        ("DequantizeLinear", triple("w", 0, np.int8, 4, 6, each=(4,)), {}, "axis 1 of .4, 6. needs .6,."),
        ("DequantizeLinear", triple("w", 0, ml_dtypes.int4, 4, 6, each=(4, 2)), {"block_size": 2}, "needs .4, 3."),
        ("QuantizeLinear", {"a": NBITS["a"], "s": scales(0, 3), "z": np.int8([1, 2])}, {}, "differ in shape"),
        ("QLinearMatMul", LEFT | triple("b", 0, np.int8, 4, 6, each=(4,)) | result(np.uint8), {}, "does not fit"),
        ("QLinearConv", LEFT | triple("b", 0, np.int8, 4, 6, 1, each=(6,)) | result(np.uint8), {}, "needs .4,."),
    ],
)  # fmt: skip
def test_weights_that_do_not_fit_are_refused_at_load(op_type, arrays, attributes, message):
    with pytest.raises(xrt.GraphError, match=message):
        xrt.load_onnx(node_model(op_type, arrays, stored=set(arrays) - {"a"}, **attributes))
