"""`check`, `bench --against`, `--precision`, and made-up inputs for decoders."""

import re

import numpy as np
import onnx
import pytest

import xruntime as xrt
from xruntime.cli.check import compare
from xruntime.onnx.operators import OPERATORS

DECODER = """(int64[s0, s1] input_ids, int64[s2, s3] attention_mask, int64[s4, s5] position_ids,
    float[s6, 1, s7, depth] "past_key_values.0.key") => (float[?, 1, ?, 4] y, float[?, 1, ?, 4] "present.0.key")
    <float[1, 4] table = {1, 2, 3, 4}, int64[1] one = {1}, int64[2] odd = {1, 3}> {
    ids = Add(input_ids, position_ids)
    rows = Gather(table, ids)
    new = Unsqueeze(rows, one)
    "present.0.key" = Concat<axis=2>("past_key_values.0.key", new)
    floats = Cast<to=1>(attention_mask)
    mask = Unsqueeze(floats, odd)
    y = Mul("present.0.key", mask)
}"""


def save(graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> g {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data")


@pytest.fixture
def layer():
    w = np.random.default_rng(0).standard_normal((64, 64), np.float32)
    save("(float[n, 64] x) => (float[n, 64] y) { p = MatMul(x, w) t = Softsign(p) y = Neg(t) }", w=w)


@pytest.mark.parametrize("against", ["", "--against reference"])
def test_check_passes(command, against):
    shown = command(f"check m.onnx in.npz {against}")
    assert f"against {against[10:] or 'onnxruntime'}" in shown and re.search(r"y +float32 +\(2, 3\) .* ok", shown)


def test_check_names_the_first_node_that_differs(layer, monkeypatch, capsys):
    monkeypatch.setitem(OPERATORS, "Softsign", OPERATORS["Softsign"])
    xrt.onnx.operator("Softsign")(lambda x: xrt.tanh(x))
    with pytest.raises(SystemExit, match="1"):
        xrt.cli.main(["check", "m.onnx"])
    out, err = capsys.readouterr()
    assert "first difference is in Softsign at the node that makes 't'" in out and "1 of 1 outputs differ" in err


def test_check_shows_what_a_precision_costs(command, layer):
    costs = [float(command(f"check m.onnx --precision {name}").split()[-1]) for name in ("bfloat16", "int4")]
    assert 1e-4 < costs[0] < costs[1]
    assert "differ" in command("check m.onnx --precision int4 --tolerance 1e-3", fails=True)
    assert "--precision: invalid choice" in command("run m.onnx --precision int3", fails=True)


def test_differences():
    x = np.float32([1, np.nan, np.inf, -100])
    assert compare(x, x, 0) == (0, 0, "")
    assert compare(x + np.float32([1, 0, 0, 0]), x, 0.02) == (1, 0.01, "")
    assert "NaN" in compare(np.nan_to_num(x, posinf=np.inf), x, 1).fault
    assert "1 of 1" in compare(np.array(2**62), np.array(2**62 + 1), 1).fault
    assert "not float32 (4,)" in compare(x[:2], x, 1).fault


def test_bench_against(command):
    header, row = command("bench m.onnx -s 2x3 --seconds 0 --against onnxruntime").splitlines()[-2:]
    assert header.endswith("onnxruntime median  speed-up") and re.search(r"s +[0-9.]+x$", row)
    assert "--against takes" in command("bench m.onnx --against other", fails=True)


@pytest.mark.parametrize(
    "options, total",
    [("-s input_ids=1x1", 33), ("-s 1x3", 35), ("-s 1x3 -s s7=0", 3), ("-s 1x3 -s attention_mask=1x10", 10)],
)
def test_made_up_inputs_suit_a_decoder(command, options, total):
    save(DECODER)
    assert command(f"run m.onnx {options}").count(f"(1, 1, {total}, 4)") == 2


def test_a_decoder_needs_no_shapes(command):
    save(DECODER)
    assert "1x128 1x256 1x1x128x4" in command("bench m.onnx --seconds 0")
    assert command("run m.onnx -s s1=3").count("(1, 1, 35, 4)") == 2


def test_a_classifiers_labels_and_maps(command):
    graph = """(float[n, 3] x) => (string[n] label, seq(map(string, float[])) maps) {
        label, scores = ai.onnx.ml.LinearClassifier<classlabels_strings = ["b", "a"],
            coefficients = [1.0, 0.0, 0.0, 0.0, 0.0, 0.0], intercepts = [0.0, 2.0]>(x)
        maps = ai.onnx.ml.ZipMap<classlabels_strings = ["b", "a"]>(scores)
    }"""
    header = '<ir_version: 8, opset_import: ["": 13, "ai.onnx.ml": 1]> g'
    onnx.save(onnx.parser.parse_model(f"{header} {graph}"), "c.onnx")
    assert command("check c.onnx x.npy").count(" ok") == 2
    command("run c.onnx x.npy -o out.npz")
    with np.load("out.npz") as saved:
        assert saved["label"].tolist() == ["b", "b"]
        assert saved["maps"].tolist() == [[2, 5], [2, 5]]
