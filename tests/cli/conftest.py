from pathlib import Path

import numpy as np
import pytest

import xruntime as xrt
from xruntime.cli import main

MODEL = """(float[batch, length] x, float[batch, length] z) => (float[batch, length] y) {
    difference = Sub(x, z)
    root = Sqrt(difference)
    mean = ReduceMean<axes=[0]>(root)
    y = Add(root, mean)
}"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(xrt.__file__).parent.parent))
    monkeypatch.chdir(tmp_path)
    onnx = pytest.importorskip("onnx")
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> g {MODEL}'), "m.onnx")
    X, Z = np.full((2, 3), 5, np.float32), np.ones((2, 3), np.float32)
    np.savez("in.npz", z=Z, x=X, unused=Z)
    for name, array in {"x": X, "z": Z, "first": X, "second": Z}.items():
        np.save(name, array)


@pytest.fixture
def command(capsys):
    def run(line, fails=False):
        with pytest.raises(SystemExit) as exit:
            main(line.split())
        out, err = capsys.readouterr()
        assert bool(exit.value.code) == fails, err
        assert (err.startswith("error: ") and err.count("error: ") == 1) if fails else not err
        return err if fails else out

    return run
