"""`cond`, `while_loop` and `scan`. On plain arrays they are ordinary Python, which is what tensors must match."""

import collections
import pickle
import signal
import threading
import time

import numpy as np
import pytest
from support import assert_close, assert_equal, build, check, sample, whole_numbers

import xruntime as xrt

VECTORS = [whole_numbers(n, seed=seed) for seed, n in enumerate([4, 4, 4, 9, 1, 0, 30])]


def collatz(x):
    def step(state):
        n, count = state
        return xrt.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

    return xrt.while_loop(lambda state: state[0] != 1, step, (abs(x).sum().astype(np.int64) + 1, 0))


def grows(x):
    return xrt.while_loop(lambda y: y.shape[0] < 3 * x.shape[0], lambda y: np.concatenate([y, x + y.sum() % 3]), x)


def shrinks(x):
    return xrt.while_loop(lambda y: (y > -9).any(), lambda y: y[y > y.min()] - 1, x)


def nested(x):
    def outer(state, item):
        inner, _ = xrt.scan(lambda total, other: (total + item * other, None), 0.0, x)
        return {"count": state["count"] + 1, "total": state["total"] + inner}, (inner, x * item)

    state, (sums, table) = xrt.scan(outer, {"total": np.float32(0), "count": 0}, x)
    return state["total"], state["count"], sums, table


def branches(x):
    ranks = xrt.cond(x.sum() > 0, lambda y: y[:, None] * y, lambda y: y.sum(), x)
    return ranks + 1, *xrt.cond(x.shape[0] > 2, lambda: (x[2], x[x > 0]), lambda: (x.sum(), x))


def starts_from_numbers(x):
    return xrt.while_loop(lambda s: s[0] < x.shape[0], lambda s: (s[0] + 1, s[1] * 2 + x[s[0]]), (0, np.float32(1)))


@pytest.mark.parametrize("function", [collatz, grows, shrinks, nested, branches, starts_from_numbers])
def test_as_python_over_a_sequence_of_shapes(function):
    check(function, *VECTORS[:5], VECTORS[6], compare=assert_equal)
    if function is not nested:
        check(function, VECTORS[0], VECTORS[5], compare=assert_equal)


def recurrence(xs, weight=sample((3, 3))):  # noqa: B008
    def step(h, x):
        h = np.tanh(h @ weight + x)
        return h, h[:2] * 2

    return xrt.scan(step, np.zeros(3, np.float32), xs)


def test_scan_against_a_plain_loop_also_with_no_rows():
    def plain(xs):
        states = [np.zeros(3, np.float32)]
        for x in xs:
            states.append(np.tanh(states[-1] @ sample((3, 3)) + x))
        return states[-1], np.array(states)[1:, :2] * 2

    calls = [sample((n, 3)) for n in (3, 0, 1, 4)]
    check(recurrence, *calls, expected=plain, compare=assert_close)
    for xs in calls:
        list(map(assert_close, recurrence(xs), plain(xs)))


def test_more_passes_need_no_new_plan(lowerings):
    run = xrt.Runtime(build(recurrence, sample((3, 3))))
    run(sample((5, 3)))
    lowerings.clear()
    run(sample((500, 3)))
    assert lowerings == []


def test_a_branch_on_sizes_or_on_an_input_is_only_a_guard():
    graph = xrt.Subgraph()
    x, flag = graph.input("x", ["n"]), graph.input("flag", [], bool)
    graph.mark_output(xrt.cond(flag, lambda: xrt.cond(x.shape[0] > 2, np.exp, np.sin, x), lambda: -x) * 2)
    run = xrt.Runtime(graph)
    for n, chosen, function in [(3, True, np.exp), (2, True, np.sin), (3, False, np.negative)]:
        assert_close(run(sample(n), chosen), function(sample(n)) * 2)
        assert len(run.profile(sample(n), chosen, repeat=1).steps) == 1

    x, flag, y = sample(2), np.array(False), np.empty(2, np.float32)
    run.reshape_input("x", [2])
    run.reshape_input("flag", [])
    run.reshape_runtime()
    run.setup({"x": x, "flag": flag, "output0": y})
    for flag[()], function in [(True, np.sin), (False, np.negative)]:
        run.invoke()
        assert_close(y, function(x) * 2)


def test_only_the_branch_taken_can_fail():
    run = xrt.Runtime(build(lambda x: xrt.cond(x.sum() > 0, lambda: x.reshape(2, 2)[0], lambda: x), sample(4)))
    assert run(np.float32([-1, -2, -3])).tolist() == [-1, -2, -3]
    with pytest.raises(xrt.ShapeError, match=r"reshape\('x': float32 \(3,\)\) at .*test_control.py"):
        run(np.float32([1, 2, 3]))


def test_errors_and_nan_check_reach_into_a_body(backend):
    def function(x, y):
        return xrt.scan(lambda total, i: (total + np.sqrt(x[i]) * 0, None), np.float32(0), y)[0]

    run = xrt.Runtime(build(function, sample(3), np.arange(2)), backend=backend)
    with pytest.raises(IndexError, match=r"(?s)test_control.py:\d+: index 5 is out of bounds.*in scan at"):
        run([1, 2], [0, 5])
    assert np.isnan(run([1, -2], [0, 1]))
    run.nan_check = True
    with pytest.raises(xrt.NaNError, match=r"sqrt\(.*test_control.py"):
        run([1, -2], [0, 1])
    assert run([1, -2], [0, 0]) == 0


def test_explain_and_profile_reach_into_a_body(backend):
    run = xrt.Runtime(build(lambda xs: recurrence(np.sort(xs + 1)), sample((3, 3))), backend=backend)
    text, profile = run.explain(sample((7, 3))), run.profile(sample((7, 3)), repeat=2)
    assert "tanh" in text and "within  scan at" in text and ", 7 times" in text
    assert any("tanh" in step.ops and step.seconds > 0 for step in profile.steps)
    assert [step.kind for step in profile.steps if step.ops in (["sort"], ["scan"])][:2] == ["numpy", "loop"]
    assert "tanh" in run.draw_graph(sample((7, 3))).svg and run.draw_arena(sample((7, 3))).svg


def test_stepwise_and_pickled():
    run = pickle.loads(pickle.dumps(xrt.Runtime(build(recurrence, sample((4, 3))))))
    xs, outputs = sample((4, 3)), [np.empty(run.shape(name), np.float32) for name in run.output_names]
    run.setup({"x": xs, **dict(zip(run.output_names, outputs, strict=True))})
    run.invoke()
    list(map(assert_close, outputs, recurrence(xs)))


def test_a_signal_stops_an_endless_loop_and_other_threads_get_turns():
    run = xrt.Runtime(build(lambda x: xrt.while_loop(lambda y: y.sum() > 0, lambda y: y * 1, x), sample(2)))
    run([0, 0])

    def interrupt():
        time.sleep(0.1)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt).start()
            run([1, 1])
    finally:
        signal.signal(signal.SIGINT, previous)
    assert run([-1, 0]).tolist() == [-1, 0]


def leaks(x):
    inner = []
    xrt.cond(x.sum() > 0, lambda: inner.append(x + 1) or x, lambda: x)
    return inner[0] * 2


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (leaks, xrt.GraphError, "exists only within a branch"),
        (lambda x: xrt.cond(x.sum() > 0, lambda: (x, x), lambda: x), xrt.GraphError, "differ in structure"),
        (lambda x: xrt.cond(x.sum() > 0, lambda: x > 0, lambda: x), xrt.DTypeError, "bool in one branch"),
        (lambda x: xrt.cond(x > 0, lambda: x, lambda: x), xrt.ShapeError, "one element"),
        (lambda x: xrt.while_loop(np.any, lambda y: y > 5, x), xrt.DTypeError, "float32 before a pass and bool after"),
        (lambda x: xrt.while_loop(np.any, lambda y: y[None], x), xrt.ShapeError, "rank must be 1"),
        (lambda x: xrt.scan(lambda _, y: y, None, x), xrt.GraphError, r"must return \(state, y\)"),
        (lambda x: xrt.scan(lambda _, y: (None, y), None, (x, x[1:]))[1], xrt.ShapeError, "3 and 2 rows"),
        (lambda x: xrt.scan(lambda _, y: (None, x[x > y]), None, x)[1], xrt.ShapeError, r"pass 1 gave float32 \(1,\)"),
    ],
)
def test_mistakes(function, error, message):
    x = np.float32([1, 2, 3])
    with pytest.raises(error, match=message):
        xrt.Runtime(build(function, x))(x)


def test_under_compile_they_are_python():
    scale = [2]

    def function(x):
        return xrt.while_loop(lambda y: y.sum() < 50, lambda y: y * scale[0], xrt.cond(x[0] > 0, abs, np.square, x))

    compiled = xrt.compile(function)
    for scale[0], x in [(2, np.float32([1, -2])), (3, np.float32([1, -2])), (3, np.float32([-3, 2]))]:
        assert_equal(compiled(x), function(x))


def test_names_do_not_depend_on_the_branch_taken():
    graph = build(lambda x: xrt.cond(x.shape[0] > 2, lambda: x + 1, lambda: (x + 2) * 3) + 4 - 5, sample(3))
    assert "add_3" in xrt.Runtime(graph).explain(sample(3))
    assert xrt.Runtime(graph, keep="add_3")(np.float32([0]))[1] == 10
    with pytest.raises(xrt.GraphError, match="only within a branch"):
        xrt.Runtime(graph, keep="add_2")


def test_a_stream_whose_state_the_data_size():
    graph = xrt.Subgraph()
    x, seen = graph.input("x", ["n"]), graph.input("seen", ["m"])
    graph.mark_output(x[x > 0].sum() + seen.sum(), "y")
    graph.mark_output(np.concatenate([seen, x[x > 0]]), "more")
    stream = xrt.Runtime(graph).stateful({"seen": "more"}, initial={"seen": []})
    assert [stream(x) for x in ([1, -2], [-3], [4, 5])] == [1, 1, 10]
    assert stream.state["seen"].tolist() == [1, 4, 5]


def test_rows_of_two_shapes_name_the_scan():
    def ragged(x):
        return xrt.scan(lambda _, y: (None, x[x > y]), None, x)[1]

    x = np.float32([1, 2, 3])
    for run in (ragged, xrt.Runtime(build(ragged, x))):
        with pytest.raises(xrt.ShapeError) as caught:
            run(x)
        assert all(words in str(caught.value) for words in ("scan", "pass 1", "test_control.py:"))


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_a_number_in_the_first_state_is_weak_on_arrays_too(dtype):
    def totals(x):
        return xrt.scan(lambda total, y: (total + y, total), 0, x)[1]

    x = np.array([1, 2, 3], dtype)
    for run in (totals, xrt.Runtime(build(totals, x))):
        np.testing.assert_array_equal(run(x), np.array([0, 1, 3], dtype), strict=True)


def test_named_tuples_keep_their_fields():
    Pair = collections.namedtuple("Pair", "count x")

    def doubled(x):
        last = xrt.while_loop(lambda s: s.count < 3, lambda s: Pair(s.count + 1, s.x * 2), Pair(0, x))
        return xrt.scan(lambda _, row: (None, Pair(row.count, row.x + row.count)), None, Pair(x, last.x))[1].x

    g, x = xrt.Subgraph(), whole_numbers(4)
    g.mark_output(doubled(g.input("x", ["n"], x.dtype)), "y")
    assert_equal(doubled(x), 9 * x)
    assert_equal(xrt.Runtime(g)(x), 9 * x)
