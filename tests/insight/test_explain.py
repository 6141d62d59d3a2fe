import gc
import re
import subprocess
import sys
import weakref

import numpy as np
import pytest

import xruntime as xrt


def here(offset=0):
    return f"{__file__}:{sys._getframe(1).f_lineno + offset}"


def runtime(function, *shapes, **options):
    g = xrt.Subgraph()
    g.mark_output(function(*[g.input(name, shape) for name, shape in zip("abc", shapes, strict=False)]), "y")
    return xrt.Runtime(g, **options)


def ones(*shape):
    return np.ones(shape, np.float32)


def steps_of(text):
    return text.split("\n\nstep ")[1:]


def ops_of(step):
    return re.findall(r"(?m)^    (\w+) ", step)


def test_fused_ops_are_listed_with_their_lines_and_types():
    rt, line = runtime(lambda a, b: (a + b) * np.exp(a), ["n"], ["n"]), here()
    text = rt.explain(ones(400), b=ones(400))
    (step,) = steps_of(text)
    assert text.startswith("3 ops in 1 step")
    assert step.startswith("1: elementwise (400,)")
    assert ops_of(step) == ["add", "exp", "multiply"]
    assert re.search(rf"exp +exp_1 +float32 \(400,\) +{re.escape(line)}\n", step)
    assert isinstance(text, str) and repr(text) == text


def test_unfused_buffers_have_offsets_that_fill_the_arena():
    rt = runtime(lambda a, b, c: (a + b) * (a + c), [400], [400], [400], fuse=False)
    text = rt.explain()
    assert sorted(map(int, re.findall(r"arena offset (\d+)", text))) == [0, rt.arena_bytes // 2]
    assert text.count("not fused into step 3: fuse=False") == 2


def product_read_twice(a):
    product = a @ a
    return product.sum(axis=0) + product.max(axis=1)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda a: np.exp(a) @ a, "matmul reads it from memory"),
        (lambda a: a - a.sum(axis=0), "the reduction must end before its result is read"),
        (lambda a: a * np.exp(a[0]), "it is smaller than the op that reads it"),
        (lambda a: np.cumsum(a, axis=0) + 1, "cumsum is a kernel of its own"),
        (lambda a: np.concatenate([a, a + 1]) @ a, "(assembled from pieces|matmul reads it from memory)"),
        (lambda a: xrt.softmax(a @ a), "its reader reduces"),
        (product_read_twice, "several steps read the matmul's result"),
    ],
)
def test_every_stored_value_says_why(function, reason):
    text = runtime(function, [8, 8]).explain()
    assert re.search(reason, text)
    assert text.count("arena offset") == text.count("not fused")


def test_a_buffer_within_an_op_does_not_take_the_name_of_its_result():
    text = runtime(lambda a: a - a.mean(axis=0), [8, 8]).explain()
    assert text.count("writes  mean_1: ") == 1
    assert "writes  part of mean_1: float32 (1, 8)" in text


def test_a_recognised_composite_lists_the_ops_that_it_replaced():
    def attend(q, k, v):
        return xrt.softmax(q @ k.mT * 0.25) @ v

    (step,) = steps_of(runtime(attend, *[[2, 8, 4]] * 3).explain())
    assert step.startswith("1: attention 2 x 8 queries x 8 keys")
    assert ops_of(step)[1:] == ["matmul", "multiply", "softmax", "matmul"]


def test_without_arrays_it_takes_stepwise_then_latest_then_sample_shapes():
    rt = runtime(np.exp, ["n", 3])
    assert "are samples" in rt.explain()
    rt(ones(5, 3))
    rt(ones(7, 3))
    assert "latest call" in rt.explain() and "(7, 3)" in rt.explain()
    rt.reshape_input("a", [9, 3])
    rt.reshape_runtime()
    rt(ones(4, 3))
    assert "reshape_runtime" in rt.explain() and "(9, 3)" in rt.explain()


def test_looking_leaves_the_stepwise_state_and_keeps_no_array():
    rt, a, y = runtime(lambda a: a + 1, [3]), ones(3), ones(3)
    rt.setup({"a": a, "y": y})
    other = ones(50)
    for look in (rt.explain, rt.profile, rt.draw_graph, rt.draw_arena):
        look(other)
    gone = weakref.ref(other)
    del other
    gc.collect()
    rt.invoke()
    assert gone() is None and y.tolist() == [2, 2, 2]


def test_sample_sizes_that_do_not_fit_ask_for_arrays():
    with pytest.raises(xrt.ShapeError, match="pass the arrays"):
        runtime(lambda a: a.reshape(-1, 7), ["n"]).explain()


def test_a_compiled_function_shows_its_variables_and_its_latest_call():
    @xrt.compile
    def centre(x):
        mean = x.mean(axis=0)
        return x - mean

    with pytest.raises(xrt.StateError, match="pass the arguments"):
        centre.explain()
    centre(ones(6, 4))
    centre(ones(9, 4))
    assert re.search(r"mean +mean +float32 \(4,\)", centre.explain())
    assert "(9, 4)" in centre.explain()
    assert "(3, 2)" in centre.explain(x=ones(3, 2))


@pytest.mark.parametrize("function", [lambda a: a, lambda a: a.T, lambda a: a.sum(), lambda a: a[[0, 0]] * a.shape[0]])
@pytest.mark.parametrize("columns", [0, 3])
@pytest.mark.parametrize("nan_check", [False, True])
def test_odd_graphs_can_be_looked_into(function, columns, nan_check, backend):
    rt = runtime(function, [2, columns], backend=backend, nan_check=nan_check)
    assert "output  y" in rt.explain()
    assert rt.profile(repeat=1).seconds >= 0
    assert rt.draw_graph().svg.startswith("<svg") and rt.draw_arena().svg.startswith("<svg")


def test_the_reference_backend_lists_its_ops():
    text = runtime(lambda a: np.exp(a) + 1, [3], backend="reference").explain()
    assert "no fusion" in text
    assert ops_of(text) == ["exp", "add"]


def test_reprs():
    g = xrt.Subgraph()
    x = g.input("x", ["batch", 3])
    assert repr(x) == "<Tensor 'x': float32 ['batch', 3]>"
    assert repr(x.sum(axis=0)) == "<Tensor the result of sum: float32 (3,)>"
    g.mark_output(x + 1, "y")
    shown = repr(xrt.Runtime(g, backend="reference", threads=1))
    assert shown == "<Runtime ('x': float32 ['batch', 3]) -> ['y'], reference, threads=1>"


def test_importing_the_package_loads_none_of_it():
    code = "import sys, xruntime; print([m for m in sys.modules if 'insight.' in m or m in ('typer', 'rich')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "['xruntime.insight.methods']"


def tiling_lines(text):
    return re.findall(r"(?m)^  tiling  (.*)$", text)


def test_tiling_follows_the_strides_of_the_arrays_given():
    rt = runtime(lambda a, b: a + b, ["m", "n"], ["m", "n"], threads=1)
    a = ones(200, 200)
    assert tiling_lines(rt.explain(a[:5, :4].copy(), a[:5, :4].copy())) == ["none, 20 elements in one pass"]
    assert tiling_lines(rt.explain(a[:0], a[:0])) == ["none, since there are no elements"]
    dense = tiling_lines(rt.explain(a, a))
    assert re.fullmatch(r"map, tiles of 1 x [\d,]+, 1 task on 1 thread", dense[0])
    assert re.fullmatch(r"map, transposed tiles of .*; buffers b", tiling_lines(rt.explain(a, a.T))[0])
    assert tiling_lines(rt.explain()) == dense
    assert tiling_lines(rt.explain(a, a.astype(">f4").T)) == dense  # a call would make a dense copy


def test_tiling_is_explained_without_making_outputs():
    rt = runtime(lambda a, b: a * b + 1, ["m", 1], ["n"], threads=1)
    (line,) = tiling_lines(rt.explain(ones(2**20, 1), ones(2**20)))  # 4 TiB
    assert line.endswith("non-temporal stores")


def test_only_loops_have_a_tiling():
    steps = steps_of(runtime(lambda a: (a @ a).sum(0), [64, 64]).explain())
    assert [len(tiling_lines(step)) for step in steps] == [0, 1]
