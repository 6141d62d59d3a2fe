"""Random graphs through random lifecycles, bad calls included. `XRT_FUZZ_EXAMPLES=<n>` runs it for long."""

import itertools
import os
import pickle

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from random_graphs import Formula, as_tuple, fill, laid_out

import xruntime as xrt

EXAMPLES = int(os.environ.get("XRT_FUZZ_EXAMPLES", 0))
MOST_ELEMENTS = 3000
seeds = st.integers(0, 2**32)


def outcome(action):
    """What it returns, or the class of what it raises."""
    try:
        return action()
    except xrt.Error as error:
        return type(error)


def failed(result):
    return isinstance(result, type)


def output_shapes(rt):
    """StateError stands for one that the data decide."""
    return {name: outcome(lambda name=name: rt.shape(name)) for name in rt.output_names}


class Lifecycle(RuleBasedStateMachine):
    """`planned` and `bound` model the stepwise state. The reference runtime is only ever called."""

    @initialize(
        seed=seeds,
        sign=st.sampled_from([-1, 1]),
        backend=st.sampled_from(xrt.backends()),
        fuse=st.booleans(),
        threads=st.sampled_from([1, 2, 3, 16]),
    )
    def create(self, seed, sign, backend, fuse, threads):
        self.formula = Formula(sign * seed)
        g = self.formula.subgraph()
        self.rt = xrt.Runtime(g, backend=backend, fuse=fuse, threads=threads)
        self.reference = xrt.Runtime(g, backend="reference")
        self.names = self.rt.input_names
        self.shapes = {name: x.shape([0] * 3) for name, x in zip(self.names, self.formula.inputs, strict=True)}
        self.planned, self.bound, self.results = None, None, []
        self.reshape_inputs(seed, len(self.names))
        self.reshape_runtime()

    def draw(self, seed, shapes=None):
        rng = np.random.default_rng(seed)
        return self.formula.draw_arrays(rng, shapes or self.formula.draw_shapes(rng, MOST_ELEMENTS))

    def compare(self, results, arrays):
        expected = outcome(lambda: as_tuple(self.reference(*arrays)))
        if failed(results) or failed(expected):
            # Of two faults in the data, either may come first.
            assert failed(results) and failed(expected), (results, expected)
        else:
            self.formula.assert_matches(results, expected)

    @rule(seed=seeds, by_name=st.booleans())
    def call(self, seed, by_name):
        arrays = self.draw(seed)
        named = dict(zip(self.names, arrays, strict=True))
        results = outcome(lambda: as_tuple(self.rt(**named) if by_name else self.rt(*arrays)))
        self.compare(results, arrays)
        if not failed(results):
            self.results = [*self.results[-8:], *[(result, result.tobytes()) for result in results]]

    @rule(seed=seeds)
    def call_over_the_inputs(self, seed):
        arrays = [np.array(x, x.dtype.newbyteorder("=")) for x in self.draw(seed)]
        expected = outcome(lambda: as_tuple(self.reference(*arrays)))
        if failed(expected):
            return
        free = list(arrays)
        out = [None] * len(expected)
        for index, y in enumerate(expected):
            fitting = [i for i, x in enumerate(free) if (x.shape, x.dtype) == (y.shape, y.dtype)]
            out[index] = free.pop(fitting[0]) if fitting else None
        self.formula.assert_matches(self.rt(*arrays, out=out), expected)

    @rule(seed=seeds, fault=st.sampled_from(["missing", "extra", "dtype", "rank", "out"]))
    def call_badly(self, seed, fault):
        first, *rest = self.draw(seed)
        wrong = {"missing": [], "extra": [first] * 2, "dtype": [np.ones(2, complex)], "rank": [np.ones([1] * 17, bool)]}
        first = wrong.get(fault, [first])
        assert failed(outcome(lambda: self.rt(*first, *rest, out=[np.empty([2] * 9)] if fault == "out" else None)))

    @rule(seed=seeds, count=st.integers(1, 6))
    def reshape_inputs(self, seed, count):
        shapes = self.formula.draw_shapes(np.random.default_rng(seed), MOST_ELEMENTS)
        # Sizes from two draws could broadcast to something vast.
        shapes = shapes if count >= len(shapes) else [self.shapes[name] for name in self.names]
        for name, shape in itertools.islice(zip(self.names, shapes, strict=True), count):
            self.rt.reshape_input(name, shape)
            self.shapes[name] = shape
        self.planned = self.bound = None

    @rule(shape=st.sampled_from([[-1], [1] * 17, [2.5], "n", None, [2**64]]))
    def reshape_input_badly(self, shape):
        with pytest.raises(xrt.ShapeError):
            self.rt.reshape_input(self.names[0], shape)

    @rule()
    def reshape_runtime(self):
        self.planned = self.bound = None
        for name, shape in self.shapes.items():
            self.reference.reshape_input(name, shape)
        result = outcome(self.rt.reshape_runtime)
        assert result == outcome(self.reference.reshape_runtime)
        if not failed(result):
            self.planned = output_shapes(self.reference), self.rt.arena_bytes

    def bindings(self, seed):
        rng = np.random.default_rng(seed)
        shapes = {name: (1,) if failed(shape) else shape for name, shape in self.planned[0].items()}
        inputs = [x if x.flags.writeable else x.copy() for x in self.draw(seed, list(self.shapes.values()))]
        outputs = {
            name: laid_out(rng, np.ones(shape, y.dtype), rng.choice(["dense", "permuted", "strided", "swapped"]))
            for (name, shape), y in zip(shapes.items(), self.formula.outputs, strict=True)
        }
        return dict(zip(self.names, inputs, strict=True)) | outputs

    @precondition(lambda self: self.planned)
    @rule(seed=seeds)
    def setup_and_invoke(self, seed):
        if any(map(failed, self.planned[0].values())):
            with pytest.raises(xrt.StateError, match="depends on data"):
                self.rt.setup(self.bindings(seed))
            return
        self.bound = self.bindings(seed)
        self.rt.setup(self.bound)
        self.invoke(seed)

    @rule(seed=seeds, fault=st.sampled_from(["missing", "unknown", "shape", "dtype"]))
    def setup_badly(self, seed, fault):
        bindings = self.bindings(seed) if self.planned else {"y0": np.empty(1)}
        y = bindings.pop("y0")
        wrong = {"unknown": {"y0": y, "z": y}, "shape": {"y0": y[None]}, "dtype": {"y0": y.astype(complex)}}
        with pytest.raises(xrt.Error if self.planned else xrt.StateError):
            self.rt.setup(bindings | wrong.get(fault, {}))

    @rule(seed=seeds)
    def invoke(self, seed):
        if not self.bound:
            assert outcome(self.rt.invoke) is xrt.StateError
            return
        arrays = [self.bound[name] for name in self.names]
        for x, given in zip(arrays, self.formula.inputs, strict=True):
            x[...] = fill(np.random.default_rng(seed), x.shape, given.dtype, given.kind)
        self.compare(outcome(self.rt.invoke) or tuple(self.bound[name] for name in self.rt.output_names), arrays)

    @rule()
    def trim(self):
        self.rt.trim()

    @rule()
    def toggle_nan_check(self):
        self.rt.nan_check = self.reference.nan_check = not self.rt.nan_check
        if self.planned:
            self.planned = self.planned[0], self.rt.arena_bytes

    @precondition(lambda self: self.planned)
    @rule()
    def replace_with_a_pickled_copy(self):
        self.rt, self.bound = pickle.loads(pickle.dumps(self.rt)), None
        self.planned = self.planned[0], self.rt.arena_bytes

    @invariant()
    def shapes_are_those_of_the_last_reshape(self):
        assert {name: self.rt.shape(name) for name in self.names} == self.shapes
        if self.planned:
            assert (output_shapes(self.rt), self.rt.arena_bytes) == self.planned
        else:
            assert outcome(lambda: self.rt.shape("y0")) is xrt.StateError

    @invariant()
    def earlier_results_are_untouched(self):
        assert all(result.tobytes() == saved for result, saved in self.results)


TestLifecycle = Lifecycle.TestCase
TestLifecycle.settings = settings(
    max_examples=EXAMPLES or 60,
    derandomize=not EXAMPLES,
    stateful_step_count=40,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
