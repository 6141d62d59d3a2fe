import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("distributed")
EXAMPLE = Path(__file__).parents[2] / "examples" / "dask_chunks.py"


def test_the_cluster_counts_what_numpy_does():
    example = runpy.run_path(str(EXAMPLE))
    scores = np.concatenate([example["outlier_scores"].__wrapped__(chunk) for chunk in example["make_chunks"]()])
    output = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, timeout=300, check=True).stdout
    assert output.startswith(f"{len(scores)} sensors, of which {(scores > 4).sum()} had")
    assert (scores > 4).any()
