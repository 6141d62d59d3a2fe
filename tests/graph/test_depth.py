"""Nothing recurses on a graph's depth. `XRT_CHAIN_LENGTH=100000` runs these at full length."""

import gc
import os
import pickle

import numpy as np
import pytest
from support import assert_same, whole_numbers

import xruntime as xrt

# Beyond Python's limit of 1,000 frames. It is odd, or most of the chains would give back their input.
LENGTH = int(os.environ.get("XRT_CHAIN_LENGTH", 1500)) | 1
LINKS = {
    "elementwise": lambda x, xp: 1 - x,
    "shared": lambda x, xp: xp.maximum(x, x) * -1,
    "transposes": lambda x, xp: -x.T,
    "views": lambda x, xp: x[::-1],
    "slices": lambda x, xp: -x[:100],
    "reshapes": lambda x, xp: -x.T.reshape(x.shape),
    "rows": lambda x, xp: x - x.max(-1, keepdims=True),
    "pieces": lambda x, xp: xp.concatenate([x[1:], x[:1]]),
}


def chain(link, x, xp):
    for _ in range(LENGTH):
        x = link(x, xp)
    return x


def chain_graph(link):
    g = xrt.Subgraph()
    g.mark_output(chain(link, g.input("x", ["n", "m"]), xrt))
    return g


@pytest.mark.parametrize("name", LINKS)
def test_a_long_chain_runs(name):
    rt = xrt.Runtime(chain_graph(LINKS[name]))
    for shape in [(3, 5), (4, 9)]:
        x = whole_numbers(shape)
        np.testing.assert_array_equal(rt(x), chain(LINKS[name], x, np))


@pytest.mark.parametrize("options", [{"fuse": False}, {"backend": "reference"}, {"nan_check": True}], ids=str)
def test_a_long_chain_is_pickled_and_deleted(options):
    g = pickle.loads(pickle.dumps(chain_graph(LINKS["elementwise"])))
    rt = pickle.loads(pickle.dumps(xrt.Runtime(g, **options)))
    x = whole_numbers((3, 5))
    assert_same(rt(x), chain(LINKS["elementwise"], x, np))
    del g, rt
    gc.collect()


def test_a_long_chain_defined_backwards():
    g = xrt.Subgraph()
    target = g.output("y")
    for _ in range(LENGTH):
        source = g.internal()
        xrt.add(source, 1, out=target)
        target = source
    xrt.negative(g.input("x", [2]), out=target)
    assert xrt.Runtime(g)([0, 1]).tolist() == [LENGTH, LENGTH - 1]


def test_a_deep_size_is_pickled():
    g = xrt.Subgraph()
    size = g.input("x", ["n"]).shape[0]
    for _ in range(LENGTH):
        size = (3 * size + 1) % 1009
    g.mark_output(xrt.zeros(size))
    expected = 5
    for _ in range(LENGTH):
        expected = (3 * expected + 1) % 1009
    assert pickle.loads(pickle.dumps(xrt.Runtime(g)))(whole_numbers(5)).shape == (expected,)
