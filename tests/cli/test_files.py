"""What the commands write, and what they leave alone."""

import json
import os
import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_array_equal

onnx = pytest.importorskip("onnx")
pytest.importorskip("rich")
helper = onnx.helper


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def save_model(inputs, outputs, nodes, weights=(), label="n", **options):
    ports = [[helper.make_tensor_value_info(name, 1, [label, 3]) for name in names] for names in (inputs, outputs)]
    graph = helper.make_graph(nodes, "g", *ports, list(weights))
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), "m.onnx", **options)


@pytest.mark.parametrize(
    "line",
    [
        "run m.onnx in.npz -o in.npz",
        "run m.onnx in.npz -o sub/../in.npz",
        "run m.onnx in.npz -o missing/../in.npz",
        "run m.onnx in.npz -o soft.npz",
        "run m.onnx soft.npz -o in.npz",
        "run m.onnx in.npz -o hard.npz",
        "run m.onnx in.npz -o sub/up/in.npz",
        "run m.onnx x=x.npy z=z.npy -o z.npy",
        "run m.onnx in.npz -o model.npz",
        "inspect m.onnx --graph model.svg",
        "inspect m.onnx arrays --arena arrays",
        "profile m.onnx arrays --trace ./arrays",
    ],
)
def test_an_input_is_never_overwritten(command, line):
    os.mkdir("sub")
    for link, target in {"soft.npz": "in.npz", "sub/up": "..", "model.npz": "m.onnx", "model.svg": "m.onnx"}.items():
        os.symlink(target, link)
    os.link("in.npz", "hard.npz")
    Path("arrays").write_bytes(Path("in.npz").read_bytes())
    before = contents()
    assert "would overwrite the input" in command(line, fails=True)
    assert contents() == before


@pytest.mark.parametrize("line", ["run m.onnx x.npy -o w.npy", "inspect m.onnx --graph w", "profile m.onnx --trace w"])
@pytest.mark.parametrize("place", ["initializer", "unused", "attribute"])
def test_external_data_is_never_overwritten(command, line, place):
    weight = onnx.numpy_helper.from_array(np.ones(3, np.float32), "w")
    nodes = [helper.make_node("Constant", [], ["w"], value=weight)] if place == "attribute" else []
    nodes.append(helper.make_node("Add", ["x", "x" if place == "unused" else "w"], ["y"]))
    external = {"save_as_external_data": True, "size_threshold": 0, "convert_attribute": True}
    save_model(["x"], ["y"], nodes, [weight] * (place != "attribute"), location=line.split()[-1], **external)
    before = contents()
    assert "would overwrite the input" in command(line, fails=True)
    assert contents() == before


def test_two_pictures_do_not_share_a_file(command):
    assert "written twice" in command("inspect m.onnx --graph p.svg --arena ./sub/../p.svg", fails=True)
    assert not Path("p.svg").exists()


def test_an_earlier_output_is_replaced(command):
    command("run m.onnx x=z.npy z=z.npy -o out.npy")
    command("run m.onnx in.npz -o out.npy")
    assert_array_equal(np.load("out.npy"), np.full((2, 3), 4))


@pytest.mark.parametrize("inputs", ["extra.npz", "x=extra.npz z.npy", "unnamed.npz"])
def test_arrays_that_no_input_needs_are_not_read(command, inputs):
    x, z, objects = np.load("x.npy"), np.load("z.npy"), np.array([{}, None])
    np.savez("extra", notes=objects, x=x, z=z)
    np.savez("unnamed", x, z, arr_notes=objects)
    with zipfile.ZipFile("extra.npz", "a") as archive:
        archive.writestr("damaged.npy", b"\x93NUMPY\x01\x00")
    command(f"run m.onnx {inputs} -o out.npy")
    assert_array_equal(np.load("out.npy"), np.full((2, 3), 4))


def test_no_name_becomes_a_path_in_an_archive(command):
    plain = ["y", "dense/BiasAdd:0", "größe 1", "%2E%2E"]
    odd = [
        "../../x",
        "/etc/x",
        "a/../../x",
        "..\\x",
        "C:x",
        "a\nb",
        "a\0b",
        "a\0c",
        "a//b",
        "a/b/",
        "./y",
        "..",
        "y.npy",
    ]
    names = plain + odd
    weights = [onnx.numpy_helper.from_array(np.float32(number), f"w{number}") for number in range(len(names))]
    save_model(["x"], names, [helper.make_node("Mul", ["x", f"w{n}"], [name]) for n, name in enumerate(names)], weights)
    assert "'../../x' is saved as '%2E%2E%2F%2E%2E%2Fx'" in command("run m.onnx z.npy -o out.npz")
    with np.load("out.npz") as saved:
        assert list(saved)[: len(plain)] == plain
        assert [saved[key][0, 0] for key in saved] == list(range(len(names)))
        assert all(re.fullmatch(r"[%\w]+", key) for key in list(saved)[len(plain) :])


def test_outputs_with_escaped_names_feed_the_next_model(command):
    save_model(["x"], ["/a", "/b"], [helper.make_node("Neg", ["x"], ["/a"]), helper.make_node("Abs", ["x"], ["/b"])])
    command("run m.onnx x.npy -o half.npz")
    save_model(["/b", "/a"], ["y"], [helper.make_node("Sub", ["/a", "/b"], ["y"])])
    command("run m.onnx half.npz -o out.npy")
    assert_array_equal(np.load("out.npy"), np.full((2, 3), -10))


@pytest.mark.parametrize(
    "name", ["a\nFORGED", "a\n  FORGED", "a\rFORGED\x1b[2J\x9b\u2028\u202e", "]]></text><a>\0\ufffe"]
)
def test_no_name_forges_a_line_or_markup(command, name):
    x, w, middle, y = (f"{name}{number}" for number in range(4))
    nodes = [helper.make_node("Sub", [w, x], [middle], name), helper.make_node("Sqrt", [middle], [f"{y}r"], name + "2")]
    nodes += [
        helper.make_node("CumSum", [f"{y}r", "axis"], ["sums"], name + "3"),
        helper.make_node("Neg", ["sums"], [y]),
    ]
    weights = [onnx.numpy_helper.from_array(*pair) for pair in [(np.ones(3, np.float32), w), (np.int64(0), "axis")]]
    save_model([x], [y], nodes, weights, label=name)
    np.save("wide", np.ones((2, 4), np.float32))
    lines = [
        "inspect m.onnx --graph g.svg --arena a.svg",
        "run m.onnx -s 2x3 -o o.npz",
        "profile m.onnx --trace t.json",
    ]
    shown = [command(line) for line in (*lines, "bench m.onnx --seconds 0", "inspect m.onnx --backend reference")]
    failing = ["run m.onnx", "run m.onnx wide.npy", "run m.onnx x.npy --nan-check", "run m.onnx -s q=1"]
    shown += [command(line, fails=True) for line in (*failing, "run m.onnx -s 2x4", "run m.onnx x.npy -k a")]
    nodes[0].op_type = nodes[1].domain = name
    nodes[3].attribute.append(helper.make_attribute(name, name))
    save_model([x], [y], nodes, weights)
    shown.append(command("inspect m.onnx", fails=True))
    for picture in ("g.svg", "a.svg"):
        elements = list(ElementTree.parse(picture).iter())
        assert not any(element.tag.endswith("}a") for element in elements)
        shown += [element.text or "" for element in elements]
    shown += [event["name"] for event in json.loads(Path("t.json").read_text())["traceEvents"]]
    for line in "\n".join(shown).split("\n"):
        assert line.isprintable() and not line.strip().startswith("FORGED"), line
