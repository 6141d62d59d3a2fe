import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xruntime as xrt
from xruntime.cli import main

onnx = pytest.importorskip("onnx")
pytest.importorskip("rich")

X, Z = np.full((2, 3), 5, np.float32), np.ones((2, 3), np.float32)  # as in the files


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> g {graph}')


def test_inspect_shows_inputs_and_plan_and_draws(command):
    out = command("inspect m.onnx --graph g.svg --arena a.svg")
    assert "float32 [batch, length]  (2, 32)" in out
    assert ": reduction (2, 32)" in out and "ReduceMean" in out and "arena offset" in out
    assert "ReduceMean" in Path("g.svg").read_text() and "alive at once" in Path("a.svg").read_text()
    assert "step 1" not in command("inspect m.onnx --no-plan")


@pytest.mark.parametrize("how", ["-s 5x7", "-s 5,7", "-s x=5x7", "-s batch=5 -s length=7", "--shape z=[5,7]", "a.npy"])
def test_ways_to_give_shapes(command, how):
    np.save("a", np.ones((5, 7), np.float32))
    assert command(f"inspect m.onnx {how}").count("[batch, length]  (5, 7)") == 2


def test_a_label_may_be_a_sum(command):
    model = parse(
        "(float[past] a, float[new] b, float[t] m) => (float[t] y) { c = Concat<axis=0>(a, b) y = Mul(c, m) }"
    )
    model.graph.input[2].type.tensor_type.shape.dim[0].dim_param = "past + new"
    onnx.save(model, "m.onnx")
    assert "[past + new]  (5,)" in command("inspect m.onnx -s past=4 -s new=1")


def test_inspect_lists_all_that_is_unsupported(command):
    onnx.save(parse("(float[1] x) => (float[1] y) { a = Riddle(x, x) y = Mystery(a) }"), "m.onnx")
    assert command("inspect m.onnx", fails=True).splitlines()[1:] == ["  op Mystery", "  op Riddle"]


@pytest.mark.parametrize(
    "inputs", ["in.npz", "z.npy x.npy", "first.npy second.npy", "z=second.npy first.npy", "x=in.npz z=second.npy"]
)
def test_ways_to_give_arrays(command, inputs):
    assert "float32  (2, 3)" in command(f"run m.onnx {inputs} -o out.npy")
    assert_array_equal(np.load("out.npy"), np.full((2, 3), 4, np.float32), strict=True)


def test_arrays_from_a_pipe(command):
    reader, writer = os.pipe()
    with open(reader, "rb"):
        with open(writer, "wb") as pipe:
            pipe.write(Path("in.npz").read_bytes())
        assert "float32  (2, 3)" in command(f"run m.onnx /dev/fd/{reader}")


def test_run_keeps_values_by_their_onnx_names(command):
    command("run m.onnx in.npz --keep root -k mean -o out.npz")
    with np.load("out.npz") as saved:
        assert list(saved) == ["y", "root", "mean"]
        assert_allclose(saved["root"], np.sqrt(X - Z))


def test_run_makes_up_data_only_when_asked(command):
    assert "no array for 'z'" in command("run m.onnx x.npy", fails=True)
    assert "made-up data for 'x', 'z'" in command("run m.onnx -s 4x4")


def test_nan_check_names_the_node(command):
    assert "nan" in command("run m.onnx x=z.npy z=x.npy")
    assert "Sqrt" in command("run m.onnx x=z.npy z=x.npy --nan-check", fails=True)


def test_a_failure_leaves_the_old_file(command, monkeypatch):
    before = Path("in.npz").read_bytes(), sorted(os.listdir())
    command("run m.onnx x=z.npy z=x.npy --nan-check -o in.npz", fails=True)

    def disk_full(file, *args, **kwargs):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "save", disk_full)
    assert "No space" in command("run m.onnx x.npy z.npy -o in.npz", fails=True)
    assert (Path("in.npz").read_bytes(), sorted(os.listdir())) == before


@pytest.mark.parametrize(
    "line", ["profile m.onnx --trace in.npz", "inspect m.onnx --graph x.npy", "inspect m.onnx --arena m.onnx"]
)
def test_a_report_never_replaces_an_input(command, line):
    path = Path(line.split()[-1])
    before = path.read_bytes()
    assert "named like an input" in command(line, fails=True)
    assert path.read_bytes() == before


@pytest.mark.parametrize("start", ["profile m.onnx", "bench m.onnx --seconds 0"])
def test_timing_says_which_inputs_the_files_did_not_give(command, start):
    np.savez("misspelt", x=X, Z=Z)
    assert "made-up data for 'z'" in command(f"{start} misspelt.npz")
    assert "made-up" not in command(f"{start} in.npz")


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("save", [np.save, np.savez])
def test_nothing_is_unpickled(command, save):
    with open("objects", "wb") as file:
        save(file, np.array([MakesFolder()]))
    assert "never unpickled" in command("run m.onnx objects z.npy", fails=True)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inspect absent.onnx", "absent.onnx: No such file"),
        ("inspect x.npy", "not an ONNX model"),
        ("inspect .", "directory"),
        ("inspect", "required: MODEL"),
        ("inspekt m.onnx", "invalid choice"),
        ("inspect m.onnx --backend gpu", "choose from"),
        ("inspect m.onnx -s 3", "fits none"),
        ("inspect m.onnx -s x=2x-1", "not a size"),
        ("inspect m.onnx -s width=3", "the open axes are ['batch', 'length']"),
        ("inspect m.onnx -s batch=1..4", "only bench"),
        ("inspect m.onnx -s x=2x3 -s z=2x4", "do not suit"),
        ("inspect m.onnx --graph absent/g.svg", "absent/g.svg: No such file"),
        ("run m.onnx -s 10000000x10000000", "memory"),
        ("run m.onnx m.onnx", "not a .npy"),
        ("run m.onnx cut.npz", "cannot be read"),
        ("run m.onnx scrambled.npz", "scrambled.npz cannot be read"),
        ("profile m.onnx torch.pt", "torch.pt holds no NumPy array"),
        ("run m.onnx w=x.npy", "'w' is not an input"),
        ("run m.onnx in.npz x.npy", "twice"),
        ("run m.onnx in.npz first.npy", "too many"),
        ("run m.onnx x=doubles.npy z.npy", "float64"),
        ("run m.onnx in.npz -k rot", "closest names are 'root'"),
        ("run m.onnx in.npz -k root -o out.npy", "use .npz"),
        ("run m.onnx in.npz -o out.onnx", "must be a .npy or a .npz"),
        ("bench m.onnx -s x=2x3 -s z=2x4", "at 2x3 2x4"),
        ("profile m.onnx --repeat 0", "--repeat"),
    ],
)
def test_errors_are_one_line(command, line, message):
    Path("cut.npz").write_bytes(Path("in.npz").read_bytes()[:100])
    np.savez_compressed("scrambled", x=np.arange(999))
    with open("scrambled.npz", "r+b") as file:
        file.seek(60)
        file.write(b"\xff" * 30)
    with zipfile.ZipFile("torch.pt", "w") as archive:
        archive.writestr("torch/version", "3")
    np.save("doubles", np.ones((2, 3)))
    err = command(line, fails=True)
    assert message in err and err.count("\n") == 1


@pytest.mark.parametrize(
    ("options", "cases"),
    [
        ("", ["1x8", "1x32", "1x128", "8x8", "8x32", "8x128"]),
        ("-s 1x4..20", ["1x4", "1x8", "1x16", "1x20"]),
        ("-s batch=1,3 -s length=0..1", ["1x0", "1x1", "3x0", "3x1"]),
        ("-s 1x2 -s 3x4", ["1x2", "3x4"]),
        ("in.npz", ["2x3"]),
    ],
)
def test_bench_covers_the_range(command, options, cases):
    rows = command(f"bench m.onnx --seconds 0 {options}").splitlines()[3:]
    assert [row.split()[0] for row in rows] == cases


def test_bench_shows_progress_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with pytest.raises(SystemExit):
        main(["bench", "m.onnx", "--seconds", "0"])
    assert "Timing" in capsys.readouterr().err


def test_profile_prints_a_table_and_writes_a_trace(command):
    out = command("profile m.onnx in.npz --repeat 2 --trace t.json")
    assert "GFLOP/s" in out and "ReduceMean" in out
    assert [event["cat"] for event in json.loads(Path("t.json").read_text())["traceEvents"]].count("reduction") == 2


def test_names_from_a_file_stay_text(command):
    name, model = "[bold]:smile:[/no]\x1b[2J", parse("(float[n] x) => (float[n] y) { y = Sqrt(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = model.graph.node[0].name = name
    model.graph.output[0].name = model.graph.node[0].output[0] = name + "y"
    onnx.save(model, "m.onnx")
    shown = [command(line) for line in ("inspect m.onnx", "run m.onnx -s 3", "profile m.onnx")]
    model.graph.node[0].op_type = name
    onnx.save(model, "m.onnx")
    for text in [*shown, command("inspect m.onnx", fails=True)]:
        assert "[bold]:smile:[/no]\\x1b[2J" in text and "\x1b" not in text


def test_as_a_module():
    assert xrt.__version__ in subprocess.check_output([sys.executable, "-m", "xruntime", "--version"], text=True)


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "rich", None)
    with pytest.raises(SystemExit, match=r"pip install 'xruntime\[cli\]'"):
        main(["--version"])
