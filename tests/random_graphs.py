"""Seeded random formulas over an `xp` namespace, with streams of inputs for them.

A formula is Python source, so a failing one can be read and cut down. Its lines are drawn in
random_lines.py, and kept if NumPy accepts them on a few small probes. A negative seed also draws from
random_layers.py and random_flow.py.

    python tests/random_graphs.py FIRST_SEED LAST_SEED [MOST_ELEMENTS]
"""

import contextlib
import math
import random
import sys
import traceback
import warnings
from dataclasses import dataclass

import numpy as np
from random_flow import FLOW_WEIGHTS, Flow
from random_layers import LAYER_WEIGHTS, Layers
from random_lines import DTYPES, EXACT, ROUGH, SMALL, WEIGHTS, Variable, reduction, view

import xruntime as xrt

LETTERS = "abc"
# The first is the base. Each other one stretches one letter, which shows how a tensor grows with it.
PROBES = [(3, 5, 7), (11, 5, 7), (3, 17, 7), (3, 5, 23)]
SIZES = [0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 11, 16, 17, 31, 32, 33, 64, 100, 129, 257, 600, 1025, 4099, 20_011, 70_001]
LAYOUTS = ("dense", "dense", "dense", "dense", "permuted", "strided", "reversed", "broadcast", "misaligned", "swapped")
ROUGH_TOLERANCE = 1e-4  # on values of at most 4, after a few dozen float32 ops
REFUSALS = (ValueError, IndexError, ZeroDivisionError)


class NumPy(Layers, Flow):
    """NumPy, and the ops that xruntime adds to it."""

    def __getattr__(self, name):
        return getattr(np, name)

    @staticmethod
    def softmax(x, axis):
        powers = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True, initial=-np.inf))
        return (powers / powers.sum(axis, keepdims=True)).astype(x.dtype)

    def attention(self, q, k, v, mask=0.0, *, causal=False, scale):
        scores = q.astype(np.float64) @ k.mT * scale
        scores = scores + np.broadcast_to(mask, scores.shape)
        queries, keys = scores.shape[-2:]
        if scores.shape[-3:-2] not in (q.shape[-3:-2], (1,)):
            raise ValueError("the heads of q do not broadcast")
        visible = np.tri(queries, keys, keys - queries if causal else keys, dtype=bool)
        return (self.softmax(np.where(visible, scores, -np.inf), -1) @ v).astype(q.dtype)

    @staticmethod
    def setitem(x, index, value, combine="replace"):
        result = np.array(x)
        if combine == "replace":
            result[index] = value
        else:
            getattr(np, combine).at(result, index, value)
        return result


@dataclass
class Input:
    name: str
    dtype: np.dtype
    axes: list  # (multiple, letter), where a letter of None makes a fixed size
    kind: str

    def shape(self, sizes):
        return tuple(multiple * (sizes[LETTERS.index(letter)] if letter else 1) for multiple, letter in self.axes)


def fill(rng, shape, dtype, kind):
    if dtype.kind == "b":
        return rng.integers(0, 2, shape).astype(dtype)
    if kind == SMALL:
        return rng.integers(-4 * (dtype.kind != "u"), 5, shape, np.int8).astype(dtype)
    if dtype.kind != "f":
        return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))
    values = np.asarray(rng.standard_normal(shape, np.float32) * 3, dtype)
    if values.size and rng.random() < 0.2:
        values.flat[rng.integers(0, values.size, 3)] = [np.nan, np.inf, -np.inf]
    return values


def laid_out(rng, array, layout):
    """An array of the same shape with other strides. Only "broadcast" changes its values."""
    chosen = rng.random(array.ndim) < 0.5
    if layout == "permuted":
        order = rng.permutation(array.ndim)
        return np.array(array.transpose(order), order="C").transpose(np.argsort(order))
    if layout == "broadcast":
        return np.broadcast_to(array[(*[slice(1 if pick else None) for pick in chosen], ...)], array.shape)
    if layout == "swapped":
        return array.astype(array.dtype.newbyteorder())
    if layout == "misaligned":
        result = np.ndarray(array.shape, array.dtype, np.empty(array.nbytes + 1, np.uint8), 1)
    elif layout == "reversed":
        result = np.empty_like(array)[(*[slice(None, None, -1 if pick else 1) for pick in chosen], ...)]
    elif layout == "strided":
        steps = [2 if pick and chosen[:axis].sum() < 2 else 1 for axis, pick in enumerate(chosen)]
        room = np.empty([size * step + 1 for size, step in zip(array.shape, steps, strict=True)], array.dtype)
        result = room[(*[slice(1, None, step) for step in steps], ...)]
    else:
        return array
    result[...] = array
    return result


@contextlib.contextmanager
def quietly():
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


class Formula:
    """`formula(xp, *inputs)` gives a tuple of outputs, for `xp` as `NumPy()` or `xruntime`."""

    def __init__(self, seed):
        self.seed, self.random, self._rng = seed, random.Random(seed), np.random.default_rng(abs(seed))
        self.variables, self.lines, self.constants = [], [], {"np": np}
        self._scopes = [{"xp": NumPy()} for _ in PROBES]
        self._draw_inputs()
        draws = WEIGHTS | LAYER_WEIGHTS | FLOW_WEIGHTS if seed < 0 else WEIGHTS
        favourite = self.random.choice([None, view, view, reduction, *draws])
        weights = [weight + 20 * (draw is favourite) for draw, weight in draws.items()]
        wanted = self.random.choice([1, 2, 3, 5, 8, 12, 20])
        for _ in range(40 * wanted):
            if len(self.lines) < wanted:
                with contextlib.suppress(*REFUSALS, TypeError, OverflowError):
                    self.random.choices(list(draws), weights)[0](self)
        source = "\n".join(self.lines) + "\n"
        unread = [x for x in self.variables[len(self.inputs) :] if source.count(x.name) == 1]
        self.outputs = unread[-4:] + self.random.choices(self.variables, k=self.random.choice([0, 0, 1]) + (not unread))
        body = [*self.lines, f"return ({', '.join(x.name for x in self.outputs)},)"]
        self.source = "\n    ".join([f"def formula(xp, {', '.join(x.name for x in self.inputs)}):", *body])
        exec(self.source, self.constants)

    def __call__(self, xp, *inputs):
        return self.constants["formula"](xp, *inputs)

    def __repr__(self):
        return f"seed {self.seed}, {self.inputs}\n{self.source}"

    def _draw_inputs(self):
        choice = self.random.choice
        pool = [(choice([1, 1, 1, 2, 4]), letter) for letter in LETTERS] + [(choice([2, 3, 4, 8, 17, 64]), None)]
        axes = self.random.sample(pool, choice([1, 2, 2, 2, 3, 3, 4]))
        usual = choice([np.float32, np.float32, np.float32, np.float64, choice(DTYPES)])
        self.inputs = []
        for index in range(choice([1, 2, 2, 3, 4])):
            own = [(1, None) if self.random.random() < 0.3 else axis for axis in axes][choice([0, 0, 1, 2]) :]
            own = choice([axes, axes, own, own, [*axes[:-2], axes[-1], choice(pool)]]) if index else axes
            given = Input(f"v{index:02}", np.dtype(choice([usual] * 3 + [choice(DTYPES)])), own, choice([SMALL, EXACT]))
            self.inputs.append(given)
            self._keep([fill(self._rng, given.shape(sizes), given.dtype, given.kind) for sizes in PROBES], given.kind)

    def _keep(self, arrays, kind):
        variable = Variable(f"v{len(self.variables):02}", arrays[0].dtype, [array.shape for array in arrays], kind)
        self.variables.append(variable)
        for scope, array in zip(self._scopes, arrays, strict=True):
            scope[variable.name] = array
        return variable

    def add(self, expression, kind):
        """Appends a line, or raises what NumPy does."""
        code = compile(expression, "<formula>", "eval")
        arrays = []
        for scope in self._scopes:
            with quietly():
                arrays.append(np.asarray(eval(code, self.constants | scope)))
            if arrays[-1].ndim > 6 or not 0 < arrays[0].size < 10_000 or arrays[-1].size > 200_000:
                raise ValueError("too large, or always empty")
        variable = self._keep(arrays, kind)
        self.lines.append(f"{variable.name} = {expression}")
        return variable

    def constant(self, shape, dtype):
        name = f"w{len(self.constants)}"
        self.constants[name] = np.asarray(fill(self._rng, shape, np.dtype(dtype), SMALL))
        self.constants[name].flags.writeable = False
        return name

    def largest_tensor(self, sizes):
        """Roughly, in elements."""
        estimates = []
        for variable in self.variables:
            base, *stretched = map(math.prod, variable.shapes)
            estimate = base
            for axis, (size, grown) in enumerate(zip(sizes, stretched, strict=True)):
                power = round(math.log(max(grown, base) / base, PROBES[axis + 1][axis] / PROBES[0][axis]) + 0.2)
                estimate *= (max(size, 1) / PROBES[0][axis]) ** power
            estimates.append(estimate)
        return max(estimates)

    def draw_shapes(self, rng, most_elements):
        """Now and then an axis is 1 in one input alone, which the formula may refuse."""
        sizes = [int(size) for size in rng.choice(SIZES, len(LETTERS))]
        if rng.random() < 0.5:
            sizes[rng.integers(len(sizes))] = most_elements
        while self.largest_tensor(sizes) > most_elements and max(sizes) > 1:
            longest = sizes.index(max(sizes))
            sizes[longest] = sizes[longest] * 3 // 4
        shapes = [list(given.shape(sizes)) for given in self.inputs]
        index = rng.integers(len(shapes))
        free = [axis for axis, (_, letter) in enumerate(self.inputs[index].axes) if letter]
        if free and rng.random() < 0.15:
            shapes[index][rng.choice(free)] = 1
        return [tuple(shape) for shape in shapes]

    def draw_arrays(self, rng, shapes):
        arrays = [np.asarray(fill(rng, shape, x.dtype, x.kind)) for x, shape in zip(self.inputs, shapes, strict=True)]
        return [laid_out(rng, array, rng.choice(LAYOUTS)) for array in arrays]

    def stream(self, most_elements=20_000):
        """An endless stream of lists of inputs."""
        rng = np.random.default_rng([abs(self.seed), most_elements])
        while True:
            yield self.draw_arrays(rng, self.draw_shapes(rng, most_elements))

    def subgraph(self):
        g = xrt.Subgraph()
        shapes = [[None if letter else multiple for multiple, letter in x.axes] for x in self.inputs]
        tensors = [g.input(x.name, shape, x.dtype) for x, shape in zip(self.inputs, shapes, strict=True)]
        for index, output in enumerate(self(xrt, *tensors)):
            g.mark_output(output, f"y{index}")
        return g

    def expected(self, arrays):
        """NumPy's outputs, or None if it refuses these inputs."""
        native = [array.astype(array.dtype.newbyteorder("=")) for array in arrays]
        with quietly(), contextlib.suppress(*REFUSALS):
            return [np.asarray(output) for output in self(NumPy(), *native)]

    def assert_matches(self, results, expected):
        for output, result, wanted in zip(self.outputs, as_tuple(results), expected, strict=True):
            assert (result.shape, result.dtype.name) == (wanted.shape, wanted.dtype.name), output.name
            if output.kind == ROUGH:
                np.testing.assert_allclose(result, wanted, rtol=0, atol=ROUGH_TOLERANCE, err_msg=output.name)
            elif not np.array_equal(result, wanted, equal_nan=wanted.dtype.kind == "f"):
                np.testing.assert_array_equal(result, wanted, err_msg=output.name)


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def outputs_like(arrays, seed):
    rng, layouts = np.random.default_rng(seed), [layout for layout in LAYOUTS if layout != "broadcast"]
    return [laid_out(rng, np.ones_like(array), rng.choice(layouts)) for array in arrays]


def check_seed(seed, most_elements=20_000, calls=4):
    """Compares runtimes of every kind with NumPy, each on a stream of shapes."""
    formula, rng = Formula(seed), np.random.default_rng(abs(seed))
    native = xrt.backends()[:-1]
    backend, other = native[seed % len(native)], native[(seed + 1) % len(native)]
    options = [{"backend": backend, "threads": 1}, {"backend": backend, "threads": 3 if seed % 2 else 16}]
    options += [{"backend": other, "fuse": False}, {"backend": "reference"}]
    context = ""
    try:
        g = formula.subgraph()
        runtimes = [xrt.Runtime(g, **option) for option in options]
        for arrays, _ in zip(formula.stream(most_elements), range(calls), strict=False):
            expected, results = formula.expected(arrays), []
            # The same for each runtime: a sum over several axes follows memory, and may read an output.
            out_seed = rng.integers(2**32) if rng.random() < 0.3 else None
            for rt in runtimes:
                context = f"{rt.backend}, {rt.threads} threads, on {[(x.shape, x.strides) for x in arrays]}"
                if expected is None:
                    with contextlib.suppress(xrt.Error):
                        rt(*arrays)
                    continue
                results.append(as_tuple(rt(*arrays, out=outputs_like(expected, out_seed) if out_seed else None)))
                formula.assert_matches(results[-1], expected)
            for alone, shared in zip(*results[:2], strict=True):
                assert np.array_equal(alone, shared, equal_nan=alone.dtype.kind == "f"), "threads changed the bits"
    except Exception as error:
        error.add_note(f"{formula}\n{context}")
        raise


if __name__ == "__main__":
    first, last, *most = map(int, sys.argv[1:])
    for number in range(first, last):
        print(number, end="\r", file=sys.stderr)  # names the seed if it crashes
        try:
            check_seed(number, *most)
        except Exception:
            traceback.print_exc(-3, file=sys.stdout)
            print(flush=True)
