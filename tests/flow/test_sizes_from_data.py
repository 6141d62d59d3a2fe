"""Results whose sizes the data decide."""

import functools
import gc
import itertools
import pickle
import threading
import weakref

import numpy as np
import pytest
from random_flow import Flow
from support import as_list, assert_close, assert_equal, build, check, formula, runtimes, sample, whole_numbers

import xruntime as xrt

MATRICES = [whole_numbers(shape, seed=seed) for seed, shape in enumerate([(3, 4), (5, 2), (0, 3), (1, 1), (7, 9)])]
MATRICES += [np.zeros((2, 3), np.float32), np.ones((2, 3), np.float32)]


def runtime(function, shape, dtype=np.float32, **options):
    graph = xrt.Subgraph()
    for number, result in enumerate(as_list(function(graph.input("x", shape, dtype)))):
        graph.mark_output(result, f"output{number}")
    return xrt.Runtime(graph, **options)


@pytest.mark.parametrize(
    "source",
    [
        "*x.nonzero(), *np.where(x > 1), np.argwhere(x > 0), np.flatnonzero(x)",
        "x[x > 0] * 2, x[x[:, 0] > 0], x[:, x.sum(0) > 0].T, x[x[:, 0] > 0, -1]",
        "x[x > 0].sum() + x, x[x > 9].max(initial=-1), x[x > 0][x[x > 0] > 2]",
        "np.compress(x[:, 0] > 0, x, 0), np.extract(x < 0, x)",
        "np.sort(x), np.sort(x, 0)[::-1], x.argsort(None, kind='stable')",
        "np.unique(x), *np.unique(x, True, True, True), *np.unique(x > 0, return_counts=True, axis=0)",
        "xp.arange((x > 0).sum()), x.ravel()[: (x > 0).sum()], xp.ones(((x > 0).sum(), 2)).reshape(2, (x > 0).sum())",
        "xp.arange(x[x > 0].shape[0]) * x.shape[1], x[x > 0].sum() / (x[x > 0].size + 1)",
        "np.repeat(x, (x[:, 0] ** 2).astype(int), 0), np.bincount(abs(x).astype(int).ravel())",
    ],
)
def test_as_numpy_over_a_sequence_of_shapes(source):
    check(formula(source, xrt), *MATRICES, expected=formula(source), compare=assert_equal)


def test_a_mask_takes_a_value_for_each_chosen_element():
    def expected(x):
        x = x.copy()
        x[x > 0] = x[x > 0][::-1]
        return x

    check(lambda x: xrt.setitem(x, x > 0, x[x > 0][::-1]), *MATRICES, expected=expected)


def test_a_reduction_after_a_filter_that_kept_nothing():
    largest = runtime(lambda x: x[x > 0].max(), ["n"])
    with pytest.raises(xrt.ShapeError, match=r"max\(.*float32 \(0,\).*test_sizes_from_data.py"):
        largest(np.float32([-1, -2]))
    assert largest(np.float32([-1, 2])) == 2


@pytest.mark.parametrize(
    "source", ["x[x > 0] * 2", "xp.arange((x > 0).sum())", "x[: x.argmax()]", "xp.arange(abs(x).sum())", "np.unique(x)"]
)
def test_a_new_size_needs_no_new_plan(source, lowerings):
    run = runtime(formula(source, xrt), ["n"])
    arrays = [np.append(whole_numbers(n, seed=n), np.arange(9, dtype=np.float32)) for n in (40, 57, 300, 9000, 41)]
    for number, x in enumerate(arrays):
        assert_equal(run(x).astype(float), formula(source)(x).astype(float))
        assert number == 0 or lowerings == []
        lowerings.clear()


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8])
def test_top_k_puts_the_earlier_of_equal_values_first(largest, dtype, rng):
    graph = xrt.Subgraph()
    for result in xrt.top_k(graph.input("x", ["n", 3], dtype), graph.input("k", [], np.int64), axis=0, largest=largest):
        graph.mark_output(result)
    run = xrt.Runtime(graph)
    for length, k, spread in [
        (5, 2, 3),
        (200, 7, 200),
        (200, 60, 4),
        (200, 0, 9),
        (200, 200, 9),
        (0, 0, 1),
        (99, 1, 1),
        (20_000, 9, 250),
        (17_001, 260, 3),
        (17_001, 1, 100_000),
    ]:
        x = rng.integers(0, spread, (length, 3)).astype(dtype)
        if dtype is np.float32 and spread > 3:
            x[rng.random(x.shape) < 0.03] = np.nan
        keys = np.nan_to_num(x.astype(float), nan=np.inf)
        places = np.argsort(-keys if largest else keys, 0, kind="stable")[:k]
        for values, indices in [run(x, k), xrt.top_k(x, k, axis=0, largest=largest)]:
            assert_equal(indices, places)
            assert_equal(values, np.take_along_axis(x, places, 0))
    with pytest.raises(xrt.ShapeError, match="k is 3, but axis 0 has 2"):
        run(np.zeros((2, 3), dtype), 3)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int32", "uint32", "uint64", "float16", "float32", "float64"]
)
def test_top_k_orders_the_extremes_of_each_dtype(dtype, backend, rng):
    if np.dtype(dtype).kind == "f":
        tiny = np.finfo(dtype).smallest_subnormal
        extremes = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, tiny, -tiny, 1, -1]
    else:
        extremes = [0, 1] if dtype == "bool" else [np.iinfo(dtype).min, 0, 1, np.iinfo(dtype).max]
    x = rng.choice(np.array(extremes, dtype), (2, 100))
    for largest, k in itertools.product([True, False], [1, 30, 40, 100]):
        top_k = functools.partial(xrt.top_k, k=k, largest=largest)
        expected = Flow.top_k(x, k, axis=1, largest=largest)
        for values, places in [top_k(x), xrt.compile(top_k, strict=True, backend=backend)(x)]:
            assert_equal(places, expected[1])
            assert values.tobytes() == expected[0].tobytes()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_the_top_few_are_one_native_step_at_any_length(dtype, native_backend, rng):
    graph = xrt.Subgraph()
    graph.mark_output(xrt.top_k(graph.input("x", ["rows", "n"], dtype), 3)[1])
    run = xrt.Runtime(graph, backend=native_backend, threads=2)
    for rows, length in [(0, 5), *[(2, n) for n in range(3, 80)], (300, 1001)]:
        x = (rng.standard_normal((rows, 2 * length)) * 50).astype(dtype)
        x[:1] = np.arange(2 * length)  # each element beats those before it
        for view in (x[:, :length], x[::-1, ::-2]):
            out = np.empty((3, rows), np.int64).T
            run(view, out=out)
            assert_equal(out, Flow.top_k(view, 3, axis=1, largest=True)[1])
    assert "top k 3 of 1001 in 300 rows" in run.explain(x[:, :length])


def test_weights_and_fixed_sizes_are_still_known_after_a_cut():
    weight, x = sample((16, 8)), sample((9, 8))

    def function(x):
        doubled = (x.graph.constant(weight) * 2).T
        return x[x[:, 0] > 0] @ doubled

    run = runtime(function, ["n", 8])
    np.testing.assert_allclose(run(x), x[x[:, 0] > 0] @ (weight * 2).T, atol=1e-5)
    assert "multiply" not in run.explain(x)


def test_results_belong_to_the_caller():
    run = runtime(lambda x: (x, twice := x * 2, twice, np.sort(x), np.nonzero(x)[0], np.sort(x.T, 0)), ["n", "m"])
    for x in (sample((3, 4)), sample((3, 4)).astype(">f4"), whole_numbers((4, 3), np.int16).T):
        results = run(x)
        assert_equal(results[3], np.sort(x).astype(np.float32))
        for place, result in enumerate(results):
            assert result.flags.c_contiguous and result.flags.writeable and result.dtype.isnative
            assert not any(np.shares_memory(result, other) for other in (x, *results[:place]))


def test_out_must_have_the_size_that_the_data_give():
    run = runtime(lambda x: (x + 1, x[x > 0]), ["n"])
    x, first, second = np.float32([1, -2, 3]), np.zeros(3, np.float32), np.zeros(4, np.float32)[::2]
    with pytest.raises(xrt.ShapeError, match=r"has shape \(3,\), but \(2,\) is needed"):
        run(x, out=(first, first.copy()))
    assert not first.any()
    assert run(x, out=(x, second))[1] is second
    assert (x.tolist(), second.tolist()) == ([2, -1, 4], [1, 3])


def test_setup_binds_only_outputs_whose_shapes_are_known(backend):
    x, y = sample(5), np.empty(5, np.float32)
    run = runtime(lambda x: np.sort(x) / x[x > 0].sum(), [3], backend=backend)
    run.reshape_input("x", [5])
    run.reshape_runtime()
    assert run.shape("output0") == (5,)
    run.setup({"x": x, "output0": y})
    for _ in range(2):
        x += 1
        run.invoke()
        assert_close(y, np.sort(x) / x[x > 0].sum())
    assert "sort" in run.explain()

    run = runtime(lambda x: x[x > 0], [5], backend=backend)
    with pytest.raises(xrt.StateError, match="'output0': its shape depends on data"):
        run.setup({"x": x, "output0": y})
    with pytest.raises(xrt.StateError, match="depends on data"):
        run.shape("output0")
    assert_equal(run(x), x[x > 0])


def test_a_given_value_still_decides_a_stepwise_shape():
    run, x, y = runtime(lambda x: xrt.arange(x.sum()), ["n"], dtype=np.int64), np.array([1, 2]), np.empty(3, np.int64)
    run.reshape_input("x", [2], value=x)
    run.reshape_runtime()
    run.setup({"x": x, "output0": y})
    run.invoke()
    assert y.tolist() == [0, 1, 2]
    x[0] = 5
    with pytest.raises(xrt.StateError, match="no longer holds"):
        run.invoke()


def test_another_rank_is_refused_if_a_later_shape_was_read():
    run = xrt.Runtime(build(lambda x: (y := np.sort(x)).sum(y.ndim - 1), sample((2, 3))))
    with pytest.raises(xrt.ShapeError, match="rank of input 'x' cannot change"):
        run(sample((2, 3, 4)))


def test_threads_pickling_and_freeing():
    run = pickle.loads(pickle.dumps(runtime(lambda x: xrt.ones(x[x > 0].shape[0]) * np.sort(x[x > 0]), ["n"])))
    outcomes = []

    def work(seed):
        arrays = [sample(n, seed=seed) for n in range(40)]
        outcomes.append(all(np.array_equal(alive()(x), np.sort(x[x > 0])) for x in arrays))

    alive = weakref.ref(run)
    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert outcomes == [True] * 4
    run.trim()
    parts = run._family.parts
    assert len(parts) > 0
    del run
    assert alive() is None
    gc.collect()
    assert len(parts) == 0


def test_a_compiled_function_leaves_these_to_numpy():
    def function(x):
        values, _ = xrt.top_k(x * 2, 2)
        return np.sort(x + 1), x[np.nonzero(x > 0)], np.unique(x), values

    for x in (sample(7), sample(9)):
        for ours, theirs in zip(xrt.compile(function)(x), function(x), strict=True):
            assert_equal(ours, theirs)
    with pytest.raises(xrt.UnsupportedError, match="left to NumPy"):
        xrt.compile(lambda x: np.sort(x), strict=True)(x)


@xrt.numpy_op(lambda x, *, scale: (x.shape[:-2], x.dtype), lambda x, *, scale: ([None], np.int64))
def determinants(x, *, scale):
    found = np.linalg.det(x) * scale
    return found, np.flatnonzero(found > 0)


def test_a_numpy_function_as_an_op():
    graph = build(lambda x: [result + 1 for result in determinants(x * 2, scale=x.shape[0])], sample((4, 2, 2)))
    for run in [*runtimes(graph), pickle.loads(pickle.dumps(xrt.Runtime(graph)))]:
        for x in (sample((5, 3, 3)), sample((0, 2, 2))):
            for ours, theirs in zip(run(x), determinants(x * 2, scale=len(x)), strict=True):
                assert_equal(ours, theirs + 1)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x[1:], xrt.ShapeError, r"gave shape \(2,\), but was declared to give \(3,\)"),
        (lambda x: x[None], xrt.ShapeError, r"gave shape \(1, 3\)"),
        (lambda x: x > 0, xrt.DTypeError, r"\.py:\d+: the function gave bool, but was declared to give float32"),
        (lambda x: np.negative(x, out=x), ValueError, "read-only"),
        (lambda x: {}["key"], KeyError, r"in <lambda> at .*test_sizes_from_data.py"),
    ],
)
def test_a_numpy_function_that_breaks_its_word(function, error, message):
    run = runtime(xrt.numpy_op(lambda x: (x.shape, x.dtype))(function), ["n"])
    with pytest.raises(error, match=message):
        run(sample(3))


def test_a_negative_k_is_refused_without_the_length():
    with pytest.raises(xrt.ShapeError, match="k is -1, but cannot be negative"):
        xrt.top_k(xrt.Subgraph().input("x", ["n"]), -1)
