import runpy
import sys
from pathlib import Path

import sklearn.datasets

EXAMPLE = Path(__file__).parents[2] / "examples" / "classify_photo.py"


def test_a_photo_of_a_palace_is_taken_for_one(monkeypatch, capsys):
    photo = Path(sklearn.datasets.__file__).parent / "images" / "china.jpg"
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), str(photo)])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert "palace" in capsys.readouterr().out.splitlines()[1]
