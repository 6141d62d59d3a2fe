"""A program is plain data, and a primitive with a step of its own needs no help from the compiler."""

import json
import pickle
from unittest import mock

import numpy as np
import pytest
from programs import plan_of, records_of
from support import assert_equal, build, runtimes, whole_numbers

import xruntime as xrt
from xruntime import _native
from xruntime.graph.op import Op
from xruntime.primitives.along_axis import AlongAxisOptions
from xruntime.primitives.step import Cost, StepValue

WEIGHTS = whole_numbers((8, 8))


def every_kind_of_step(x, ids):
    hidden = xrt.layer_norm(np.maximum(x @ WEIGHTS + 1, 0)[ids], WEIGHTS[0], WEIGHTS[1])
    return xrt.setitem(xrt.attention(hidden, x, x).cumsum(0), ids, np.arange(8)) + xrt.sum(ids**ids)


def fresh_runtime():
    g = xrt.Subgraph()
    g.mark_output(every_kind_of_step(g.input("x", ["n", 8]), g.input("ids", ["n"], np.int64)))
    return xrt.Runtime(g)


def test_a_program_holds_no_address_and_survives_a_round_trip():
    arrays = whole_numbers((3, 8)), np.array([2, 0, 1])
    first, second = fresh_runtime(), fresh_runtime()
    record = records_of(first, *arrays)[-1]
    assert {step.kind for step in record.steps} == {"loop", "matmul", "attention", "along_axis", "scatter", "check"}
    assert json.dumps(record) == json.dumps(records_of(second, *arrays)[-1])

    link = _native.Program
    with mock.patch.object(_native, "Program", lambda record, *rest: link(pickle.loads(pickle.dumps(record)), *rest)):
        assert_equal(fresh_runtime()(*arrays), first(*arrays))


class RunningTotalAndBest(StepValue):
    name = "total and best"

    def __init__(self, x):
        super().__init__(x.shape, x.dtype, x, others=[((x.shape[0], 1), np.dtype(np.int64))])

    def reference(self, value_of, x):
        return [x.cumsum(1), x.argmax(1, keepdims=True)]

    def lower(self, site):
        (x,) = site.operands
        for function, result in zip(["cumsum", "argmax"], site.results, strict=True):
            accesses = [site.access(x, x.strides), site.access(result, result.strides)]
            site.emit("along_axis", x.shape, accesses, AlongAxisOptions(function, _native.DType.float32), Cost((), 0))


both = Op("both", lambda x: RunningTotalAndBest(x).results, results=lambda x: 2)


@pytest.mark.parametrize("source", ["f(x)", "f(x + 1)[1] * 2", "f(x)[0] + f(x)[1]", "f(f(x)[0].T)[0].T", "x + f(W)[1]"])
def test_a_step_may_have_several_results(source):
    def plain(x):
        return x.cumsum(1), x.argmax(1, keepdims=True)

    x = whole_numbers((8, 5))
    expected = eval(source, {"f": plain, "x": x, "W": WEIGHTS})
    graph = build(lambda x: eval(source, {"f": both, "x": x, "W": x.graph.constant(WEIGHTS)}), x)
    for rt in runtimes(graph):
        np.testing.assert_equal(rt(x), expected)


def test_equal_steps_with_several_results_run_once():
    rt = xrt.Runtime(build(lambda x: both(x)[0] + both(x)[1], x := whole_numbers((8, 5))))
    assert plan_of(rt, x).kinds.count("total and best") == 2  # one native step for each result
