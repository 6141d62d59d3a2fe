import json
from itertools import pairwise

import numpy as np
import pytest

import xruntime as xrt

X, W = np.ones((20, 30), np.float32), np.ones((30, 40), np.float32)


def dense(x, w):
    product = x @ w
    return product.sum(axis=0)


LINE = dense.__code__.co_firstlineno


def test_steps_have_bytes_flops_and_lines():
    profile = xrt.compile(dense).profile(X, w=W, repeat=3)
    product, total = profile.steps
    assert (product.kind, product.ops, product.lines) == ("matmul", ["matmul"], [f"{__file__}:{LINE + 1}"])
    assert product.flops == 2 * 20 * 30 * 40
    assert product.nbytes == X.nbytes + W.nbytes + 20 * 40 * 4
    assert product.gflop_per_second == pytest.approx(product.flops / product.seconds / 1e9)
    assert total.nbytes == (20 * 40 + 40) * 4
    assert profile.seconds == product.seconds + total.seconds
    assert all(part in repr(profile) for part in ("GB/s", "GFLOP/s", f"test_profile.py:{LINE + 2}", "3 calls"))
    assert len(profile.table(top=1).splitlines()) == len(str(profile).splitlines()) - 1


def test_a_lookup_counts_only_the_rows_that_it_reads():
    g = xrt.Subgraph()
    g.mark_output(g.constant(np.zeros((10_000, 8), np.float32))[g.input("ids", [5], np.int64)])
    (step,) = xrt.Runtime(g).profile(repeat=1).steps
    assert step.nbytes == 2 * 5 * 8 * 4 + 5 * 8


def test_the_chrome_trace_has_every_step_of_every_call(tmp_path):
    xrt.compile(dense).profile(X, W, repeat=3).save_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["cat"] for event in events] == ["call", "matmul", "reduction"] * 3
    steps = [event for event in events if event["cat"] != "call"]
    assert all(a["ts"] + a["dur"] == pytest.approx(b["ts"]) and a["ph"] == "X" for a, b in pairwise(steps))
    assert steps[0]["args"]["where"] == [f"{__file__}:{LINE + 1}"]


def test_the_reference_backend_is_timed_as_a_whole():
    (step,) = xrt.compile(dense, backend="reference").profile(X, W, repeat=1).steps
    assert step.ops == ["matmul", "sum"]


def test_profiling_does_not_write_to_arguments():
    @xrt.compile
    def double(x):
        x *= 2

    x = X.copy()
    double.profile(x)
    np.testing.assert_array_equal(x, X)


def test_repeat_must_be_positive():
    with pytest.raises(ValueError, match="repeat"):
        xrt.compile(dense).profile(X, W, repeat=0)
