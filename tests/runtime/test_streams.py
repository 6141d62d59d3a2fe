"""`rt.stateful()`, against feeding the outputs back by hand."""

import copy
import os
import pickle
import threading

import numpy as np
import pytest
from isolated import in_new_process, linux_only, unsanitized
from support import assert_close, assert_same, sample

import xruntime as xrt

KEYS, VALUES = "past_key_values.0.key", "past_key_values.0.value"


def decoder(depth=4):
    """Token 9 fails, after the cache has been written."""
    g = xrt.Subgraph()
    ids = g.input("ids", ["batch", "new"], np.int64)
    x = g.constant(sample((10, 2, 4)))[ids].transpose(0, 2, 1, 3)
    k = xrt.concatenate([g.input(KEYS, ["batch", 2, "past", depth]), x * 2], 2)
    v = xrt.concatenate([g.input(VALUES, ["batch", 2, "past", depth]), x + 1], 2)
    g.mark_output(k, "present.0.key")
    y = xrt.attention(x, k, v, causal=True)
    g.mark_output(y + g.constant(np.zeros(9, np.float32))[ids[:, None, :, None] + (y > 1e9)], "y")
    g.mark_output(v, "present.0.value")
    return g


def recurrent(h_shape=("batch", 3)):
    g = xrt.Subgraph()
    x, h = g.input("x", ["batch", 3]), g.input("h", h_shape)
    g.mark_output(np.tanh(h[..., ::-1] + x), "next")
    g.mark_output(h * 2, "y")
    return g


def tokens(batch, count, seed=0):
    return np.random.default_rng(seed).integers(0, 9, (batch, count))


@pytest.mark.parametrize("seed", range(2))
def test_any_history_equals_feeding_back_by_hand(backend, fuse, seed):
    rng, rt = np.random.default_rng(seed), xrt.Runtime(decoder("depth" if seed else 4), backend=backend, fuse=fuse)
    stream, forks = rt.stateful(), []
    k = v = np.zeros((2, 2, 0, 4), np.float32)
    for turn in range(30):
        ids = tokens(len(k), rng.choice([0, 1, 1, 2, 70]), turn)
        k, y, v = rt(ids, k, v)
        assert_same(stream(ids), y)
        action = rng.choice(["truncate", "select", "copy", "fail", "reset", "none"], p=[0.15] * 4 + [0.05, 0.35])
        if action == "truncate":
            stream.truncate(length := rng.integers(k.shape[2] + 1))
            k, v = k[:, :, :length], v[:, :, :length]
        elif action == "select":
            stream.select(rows := rng.integers(-len(k), len(k), rng.integers(1, 4)))
            k, v = k[rows], v[rows]
        elif action == "copy":
            forks.append((stream, k))
            stream = copy.copy(stream)
        elif action == "fail":
            with pytest.raises(IndexError):
                stream(np.full((len(k), rng.choice([1, 300])), 9))
        elif action == "reset":
            stream.reset()
            k = v = np.zeros((rng.integers(1, 4), 2, 0, 4), np.float32)
            continue
        assert_same(stream.state[KEYS], k)
        assert_same(stream.state[VALUES], v)
    for fork, keys in forks:
        assert_same(fork.state[KEYS], keys)


def test_a_token_neither_copies_the_cache_nor_plans(native_backend, lowerings):
    rt = xrt.Runtime(decoder(), backend=native_backend)
    stream, places = rt.stateful(), []
    for turn in range(600):
        stream(tokens(1, 1, turn))
        places.append(stream._arrays[KEYS].ctypes.data)
    assert np.count_nonzero(np.diff(places)) <= 4
    planned, other = len(lowerings), rt.stateful()
    other(tokens(1, 1))
    other(tokens(1, 1))
    assert len(lowerings) == planned <= 5


def test_a_cache_that_is_read_as_one_axis(backend):
    g = xrt.Subgraph()
    x = g.input("x", [2, None, 3])
    joined = g.mark_output(xrt.concatenate([g.input("seen", [2, None, 3]), x], 1), "all")
    g.mark_output(xrt.cumsum(joined.reshape(-1)), "y")
    stream, data = (
        xrt.Runtime(g, backend=backend).stateful({"seen": "all"}),
        np.arange(60, dtype="f4").reshape(2, -1, 3),
    )
    for end in range(2, 11, 2):
        assert_same(stream(data[:, end - 2 : end]), np.cumsum(data[:, :end]))
    assert "reads   seen" not in stream.explain(data)
    stream.truncate(3)
    assert_same(stream.state["seen"], data[:, :3])


@pytest.mark.parametrize("h_shape", [("batch", 3), (None, 3), (2, 3)])
def test_recurrent_state_starts_as_zeros_or_as_given(backend, h_shape):
    rt, x, start = xrt.Runtime(recurrent(h_shape), backend=backend), sample((2, 3)), sample((2, 3), seed=1)
    given = start.copy()
    streams = rt.stateful({"h": "next"}), rt.stateful({"h": "next"}, initial={"h": given})
    given[:] = 0
    for stream, first in zip(streams * 2, [np.zeros_like(x), start] * 2, strict=True):
        h = first
        for _ in range(3):
            h, y = rt(x, h)
            assert_same(stream(x=x), y)
            stream.state["h"][:] = 0
        stream.select([1, 0])
        assert_same(pickle.loads(pickle.dumps(stream))(x), h[::-1] * 2)
        stream.reset()


@pytest.mark.parametrize("present", ["same", "empty", "none"])
def test_the_cache_of_an_encoder_stays_where_it_is(native_backend, present):
    g, name = xrt.Subgraph(), "past_key_values.0.encoder.key"
    x, memory = g.input("x", ["batch", 1, "new", 4]), g.input(name, ["batch", 1, "source", 4])
    g.mark_output(xrt.attention(x, memory, memory), "y")
    g.mark_output(xrt.concatenate([g.input(KEYS, ["batch", 1, "past", 4]), x], 2), "present.0.key")
    if present != "none":
        g.mark_output(memory if present == "same" else memory[:0], "present.0.encoder.key")
    x, memory = sample((1, 1, 2, 4)), sample((1, 1, 5, 4))
    stream = xrt.Runtime(g, backend=native_backend).stateful(initial={name: memory})
    held = stream._arrays[name]
    for _ in range(3):
        assert_same(stream(x), xrt.compile(xrt.attention, strict=True, backend=native_backend)(x, memory, memory))
        stream.truncate(1)
    assert stream._arrays[name] is held


def test_a_decoder_with_a_branch_for_its_first_call(backend):
    """As Optimum merges its two decoders."""
    g, name = xrt.Subgraph(), "past_key_values.0.encoder.key"
    x, source, past, memory = (g.input(each, ["batch", 1, None, 4]) for each in ("x", "source", KEYS, name))

    def first():
        return xrt.attention(x, source * 2, source * 2), x + 1, source * 2

    def later():
        return xrt.attention(x, memory, memory), xrt.concatenate([past, x + 1], 2), memory[:0]

    results = xrt.cond(g.input("cached", [1], bool), later, first)
    list(map(g.mark_output, results, ["y", "present.0.key", "present.0.encoder.key"]))
    stream, xs, source = xrt.Runtime(g, backend=backend).stateful(), sample((2, 1, 6, 4)), sample((2, 1, 5, 4))
    arrays = []
    for turn in range(6):
        x = xs[:, :, turn : turn + 1]
        assert_close(stream(x, source, [turn > 0]), xrt.attention(x, source * 2, source * 2))
        arrays.append(stream._arrays[KEYS])
    assert_same(stream.state[KEYS], xs + 1)
    assert backend == "reference" or np.shares_memory(arrays[1], arrays[-1])


def test_state_whose_size_depends_on_data(backend):
    g = xrt.Subgraph()
    x = g.input("x", [None])
    g.mark_output(xrt.concatenate([g.input("kept", [None]), x[x > 0]]), "more")
    stream, data = xrt.Runtime(g, backend=backend).stateful({"kept": "more"}), sample((5, 7))
    assert [stream(x) for x in data] == [()] * 5
    assert_same(stream.state["kept"], data[data > 0])


def test_streams_run_side_by_side():
    rt, results = xrt.Runtime(decoder()), {}

    def converse(seed):
        stream = rt.stateful()
        results[seed] = np.concatenate([stream(ids[None]) for ids in np.split(tokens(1, 600, seed)[0], 12)], 2)

    threads = [threading.Thread(target=converse, args=(seed,)) for seed in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    for seed in range(4):
        assert_same(results[seed], rt.stateful()(tokens(1, 600, seed)))


def test_a_stream_refuses_a_call_while_it_is_in_one():
    stream = xrt.Runtime(recurrent()).stateful({"h": "next"})

    class Meddler:
        def __array__(self, *args, **kwargs):
            return stream(sample((2, 3)))

    with pytest.raises(xrt.Error, match="using this stream"):
        stream(Meddler())
    assert stream(sample((2, 3))).shape == (2, 3)


def test_nan_check_reaches_a_stream():
    rt = xrt.Runtime(recurrent())
    stream = rt.stateful({"h": "next"})
    rt.nan_check = True
    with pytest.raises(xrt.NaNError, match="'x'"):
        stream(np.full((1, 3), np.nan, np.float32))


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda rt, s: rt.stateful(), xrt.GraphError, "name the pairs"),
        (lambda rt, s: rt.stateful({"g": "next"}), xrt.GraphError, "'g' is not an input"),
        (lambda rt, s: rt.stateful({"h": "z"}), xrt.GraphError, "'z', which is not an output"),
        (lambda rt, s: rt.stateful({"h": "y", "x": "y"}), xrt.GraphError, "several inputs"),
        (lambda rt, s: rt.stateful({"h": "y"}, initial={"x": 0}), xrt.GraphError, "'x', which is not state"),
        (lambda rt, s: rt.stateful({"h": "y"}, initial={"h": sample((2, 4))}), xrt.ShapeError, "'h'.*axis 1"),
        (lambda rt, s: rt.stateful({"h": "y"}, initial={"h": np.ones((2, 3))}), xrt.DTypeError, "'h'.*float64"),
        (lambda rt, s: rt.stateful({"h": "y"}).select([0]), xrt.StateError, "first call"),
        (lambda rt, s: s(sample((5, 3))), xrt.ShapeError, "'h'.*'batch' is 5"),
        (lambda rt, s: s(), TypeError, "'x' is missing"),
        (lambda rt, s: s(sample((2, 3)), h=0), TypeError, "'h' is state"),
        (lambda rt, s: s.truncate(0), xrt.StateError, "not a cache"),
        (lambda rt, s: s.select([2]), IndexError, "row 2"),
        (lambda rt, s: s.select([0.5]), xrt.DTypeError, "integers"),
    ],
)
def test_mistakes_are_named_and_change_nothing(mistake, error, words):
    rt = xrt.Runtime(recurrent())
    stream = rt.stateful({"h": "next"}, initial={"h": sample((2, 3))})
    with pytest.raises(error, match=words):
        mistake(rt, stream)
    assert_same(stream.state["h"], sample((2, 3)))


@pytest.mark.parametrize("length", [-1, 4])
def test_a_cache_is_not_truncated_to_what_it_lacks(length):
    stream = xrt.Runtime(decoder()).stateful()
    stream(tokens(1, 3))
    with pytest.raises(xrt.ShapeError, match="holds 3 tokens"):
        stream.truncate(length)


def test_state_of_another_dtype_names_its_output():
    g = xrt.Subgraph()
    g.mark_output(g.input("h", [3]).astype(np.float64), "next")
    stream = xrt.Runtime(g).stateful({"h": "next"})
    stream()
    with pytest.raises(xrt.DTypeError, match="state 'h' was declared float32, but its output 'next' is float64"):
        stream()


@linux_only
@unsanitized
@in_new_process
def test_a_stream_in_a_call_refuses_other_threads_but_not_a_forked_child():
    entered, may_leave, parent = threading.Event(), threading.Event(), os.getpid()

    @xrt.numpy_op(lambda h: (h.shape, h.dtype))
    def slow(h):
        if os.getpid() == parent:
            entered.set()
            may_leave.wait(60)
        return h + 1

    g = xrt.Subgraph()
    g.mark_output(slow(g.input("h", [1])), "next")
    stream = xrt.Runtime(g).stateful({"h": "next"})
    thread = threading.Thread(target=stream, daemon=True)
    thread.start()
    assert entered.wait(60)
    for _ in range(2):
        with pytest.raises(xrt.StateError, match="another thread"):
            stream.reset()
    if not (child := os.fork()):
        stream()
        os._exit(stream.state["h"].tolist() != [1])
    assert os.waitpid(child, 0)[1] == 0
    may_leave.set()
    thread.join()
    assert stream.state["h"].tolist() == [1]


def test_initial_must_be_a_dict():
    with pytest.raises(TypeError, match="initial= takes a dict"):
        xrt.Runtime(recurrent()).stateful({"h": "next"}, initial=sample((1, 3)))
