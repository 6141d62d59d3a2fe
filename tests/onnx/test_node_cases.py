"""ONNX's own node tests: each passes, or is refused at load."""

import functools
import unittest
import warnings

import numpy as np
import onnx
import onnx.backend.test
import pytest
from onnx.backend.test.loader import load_model_tests

import xruntime as xrt
from xruntime.onnx import backend


@functools.cache
def cases():
    with warnings.catch_warnings(action="ignore"):
        found = load_model_tests(kind="node")
    # ONNX's own reference fails the spelled-out forms of these.
    found = [case for case in found if not ("small_log_probability" in case.name and "expanded" in case.name)]
    return [case for case in found if "bernoulli" not in case.name]  # which expect one particular draw


def as_array(stored):
    return onnx.numpy_helper.to_array(stored) if isinstance(stored, onnx.TensorProto) else np.asarray(stored)


def assert_close(ours, theirs, case):
    """With the standard runner's tolerance for bfloat16."""
    assert ours.dtype == theirs.dtype
    rtol = max(case.rtol, 2**-6) if ours.dtype.name == "bfloat16" else case.rtol
    if ours.dtype.kind == "V":
        ours, theirs = ours.astype(np.float32), theirs.astype(np.float32)
    np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=case.atol, strict=True)


@pytest.mark.parametrize("name", xrt.backends())
def test_each_case_passes_or_is_refused_at_load(name):
    passed, wrong = 0, []
    for case in cases():
        try:
            xrt.load_onnx(case.model)
        except xrt.UnsupportedError:
            continue
        try:
            prepared = backend.prepare(case.model, backend=name)
            for inputs, outputs in case.data_sets:
                for ours, theirs in zip(prepared.run([as_array(x) for x in inputs]), outputs, strict=True):
                    assert_close(ours, as_array(theirs), case)
            passed += 1
        except (AssertionError, xrt.Error) as error:
            wrong.append(f"{case.name}: {error}")
    assert not wrong, "\n".join(wrong)
    assert passed >= 1908


def test_the_backend_works_under_the_standard_runner():
    cases()
    runner = onnx.backend.test.BackendTest(backend, __name__).include("^test_(gemm|clip|reshape)_.*_cpu$")
    result = unittest.TestResult()
    runner.test_suite.run(result)
    assert result.wasSuccessful(), result.errors + result.failures
    assert result.testsRun - len(result.skipped) > 30


def test_run_node_and_results_by_name():
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    results = backend.run_node(node, [np.float32([1, 5]), np.float32(3)])
    assert results["y"].tolist() == results[0].tolist() == [1, 3]


def test_only_the_cpu_is_a_device():
    assert backend.supports_device("CPU")
    with pytest.raises(xrt.UnsupportedError, match="CUDA"):
        backend.prepare(cases()[0].model, "CUDA")
