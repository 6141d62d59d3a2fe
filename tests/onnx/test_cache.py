"""`Runtime(path, cache=folder)`: the same bits as without, and nothing stale or damaged is ever used."""

import errno
import os
import pickle
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import onnx
import pytest

import xruntime as xrt
from xruntime.cache import entry, folder
from xruntime.onnx import loader

from .models import floats, parse

GRAPH = """(int64[n] ids, float[m, 32] bias) => (float[n, 32] y, float[n, 64] rows) {
    rows = Gather(table, ids)
    product = MatMul(rows, w)
    sum = Add(product, bias)
    y = Softmax(sum)
}"""
CALLS = [(np.array([1, 5, 2]), floats(3, 32)), (np.arange(7), floats(1, 32))]


def save(graph=GRAPH, scale=1, **options):
    model = parse(graph)
    for name, array in {"table": floats(50, 64), "w": floats(64, 32) * scale}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, "m.onnx", **options)


@pytest.fixture(autouse=True)
def loads(tmp_path, monkeypatch):
    """Weak references to the weights of each load of a model."""
    monkeypatch.setenv("PYTHONPATH", str(Path(xrt.__file__).parent.parent))
    monkeypatch.chdir(tmp_path)
    save()
    seen, load = [], loader.load

    def noted(*args):
        graph = load(*args)
        seen.append([weakref.ref(slot.weight) for node in graph.nodes for slot in node.inputs if slot.weight])
        return graph

    monkeypatch.setattr(loader, "load", noted)
    return seen


def start(**options):
    return xrt.Runtime("m.onnx", cache="cache", **options)


def files(pattern="*"):
    return sorted(Path("cache").glob(f"*/{pattern}"))


def count_loads(loads, calls=CALLS, **options):
    """Those that a new runtime needs for the calls. Their results must be right."""
    plain = xrt.Runtime("m.onnx", **options)
    loads.clear()
    runtime = start(**options)
    for arrays in calls:
        np.testing.assert_equal(runtime(*arrays), plain(*arrays))
    assert (runtime.inputs, runtime.outputs) == (plain.inputs, plain.outputs)
    return len(loads)


@pytest.mark.parametrize("options", [{}, {"precision": "int8"}, {"backend": "baseline"}, {"keep": "sum"}])
def test_a_warm_start_does_not_load_the_model(loads, options):
    count_loads(loads)
    assert count_loads(loads, **options) == (2 if options and options != {"backend": xrt.backends()[0]} else 0)
    assert count_loads(loads, [*CALLS, (np.arange(40), floats(40, 32))], **options) == 0


def test_plans_share_their_weights_and_the_process_keeps_no_copy(loads):
    runtime = start()
    for arrays in CALLS:
        runtime(*arrays)
    assert len(files("*.plan")) == 2 and len(files("*.weights.*")) == 1
    assert {weight() for weights in loads for weight in weights} == {None}


@pytest.mark.parametrize("pattern", ["model", "*.plan", "*.weights.*"])
@pytest.mark.parametrize("damage", ["empty", "truncated", "flipped", "deleted"])
def test_a_damaged_file_is_rebuilt(loads, pattern, damage):
    count_loads(loads)
    for path in files(pattern):
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= damage == "flipped"
        path.unlink()
        if damage != "deleted":
            path.write_bytes(data[: {"empty": 0, "truncated": len(data) // 2}.get(damage)])
    assert count_loads(loads) > 0
    assert count_loads(loads) == 0


@pytest.mark.parametrize("changed", ["m.onnx", "m.data"])
def test_a_changed_model_is_rebuilt_even_with_the_same_size_and_time(loads, changed):
    save(**({"save_as_external_data": True, "location": changed} if changed == "m.data" else {}))
    count_loads(loads)
    before, count, old = os.stat(changed), len(files()), floats(64, 32).tobytes()
    Path(changed).write_bytes(Path(changed).read_bytes().replace(old, (floats(64, 32) * 2).tobytes()))
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert count_loads(loads) == 2 and len(files()) == count


@pytest.mark.parametrize("fact", ["this_build", "this_cpu"])
def test_another_version_or_cpu_rebuilds(loads, monkeypatch, fact):
    count_loads(loads)
    monkeypatch.setattr(entry, fact, lambda: "another")
    assert count_loads(loads) == 2


def test_a_users_operator_is_never_stale(loads, monkeypatch):
    count_loads(loads)
    monkeypatch.setitem(loader.OPERATORS, "Softmax", loader.OPERATORS["Softmax"])
    xrt.onnx.operator("Softmax")(lambda x: -x)
    assert count_loads(loads) == 1


def test_a_runtime_outlives_its_file_for_the_plans_that_it_has():
    runtime = start()
    expected = runtime(*CALLS[0])
    save(scale=2)
    start()(*CALLS[0])
    np.testing.assert_equal(runtime(*CALLS[0]), expected)
    with pytest.raises(xrt.StateError, match=r"m\.onnx' has changed"):
        runtime(*CALLS[1])


def test_a_folder_that_cannot_be_made(loads, caplog):
    Path("cache").write_text("a file")
    assert count_loads(loads) == 1 and "runs without its cache" in caplog.text


@pytest.mark.parametrize("writes", [1, 2])
def test_a_full_disk(loads, monkeypatch, writes):
    left = iter(range(writes))

    def opener(path, mode):
        if "x" in mode and next(left, None) is None:
            Path(path).write_bytes(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        return open(path, mode)

    monkeypatch.setattr(folder, "open", opener, raising=False)
    assert count_loads(loads) == 1 and not files("unfinished*")


def test_concurrent_starts_map_one_file():
    code = """
import numpy as np, xruntime as xrt
runtime = xrt.Runtime("m.onnx", cache="cache")
y, _ = runtime(np.arange(3), np.ones((3, 32), np.float32))
print(y.tobytes().hex(), [line.split()[4] for line in open("/proc/self/maps") if ".weights." in line])
"""
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    processes = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) for _ in range(3)]
    printed = {process.communicate()[0] for process in processes}
    y, _ = xrt.Runtime("m.onnx")(np.arange(3), np.ones((3, 32), np.float32))
    (weights,) = files("*.weights.*")
    assert printed == {f"{y.tobytes().hex()} ['{weights.stat().st_ino}']\n"}


def test_errors_of_a_warm_runtime(loads):
    count_loads(loads)
    runtime, _ = start(), loads.clear()
    with pytest.raises(IndexError, match=r"Gather\('table', 'ids'\) at .*index 50 is out of bounds"):
        runtime(np.array([1, 50, 2]), floats(3, 32))
    with pytest.raises(xrt.ShapeError, match="axis 1 must be 32"):
        runtime(np.arange(3), floats(3, 5))
    assert not loads
    with pytest.raises(xrt.ShapeError, match="Add"):
        runtime(np.arange(3), floats(2, 32))
    runtime(*CALLS[0])
    runtime.nan_check = True
    with pytest.raises(xrt.NaNError):
        runtime(CALLS[0][0], CALLS[0][1] * np.nan)
    with pytest.raises(TypeError, match="needs the path"):
        xrt.Runtime(xrt.load_onnx("m.onnx"), cache="cache")
    with pytest.raises(TypeError, match="cache= takes the path of a folder"):
        xrt.Runtime("m.onnx", cache=True)
    with pytest.raises(ValueError, match="cache= is empty"):  # as an unset variable gives it
        xrt.Runtime("m.onnx", cache="")


def test_stepwise_pickling_and_insight(loads):
    plain = xrt.Runtime("m.onnx")
    count_loads(loads)
    runtime, _ = start(), loads.clear()
    for each in (runtime, plain):
        each.reshape_input("ids", [3])
        each.reshape_input("bias", [3, 32])
        each.reshape_runtime()
    runtime = pickle.loads(pickle.dumps(runtime))
    y, rows = (np.empty(runtime.shape(name), np.float32) for name in ("y", "rows"))
    runtime.setup({"ids": CALLS[0][0], "bias": CALLS[0][1], "y": y, "rows": rows})
    runtime.invoke()
    np.testing.assert_equal((y, rows), plain(*CALLS[0]))
    assert runtime.arena_bytes == plain.arena_bytes and not loads
    assert runtime.shape("product") == (3, 32)
    for look in (lambda rt: rt.explain(*CALLS[0]), lambda rt: rt.profile(*CALLS[0]).table()):
        warm = start()
        warm(*CALLS[0])
        assert look(warm).count("matmul") == look(plain).count("matmul") > 0


def test_inputs_whose_values_decide_shapes(loads):
    save("(float[n] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }")
    calls = [(floats(12), np.array(shape)) for shape in ([3, 4], [-1, 2], [2, 6], [0, 1])]
    assert count_loads(loads, calls) > 0
    assert count_loads(loads, calls[::-1]) == 0


IN_PARTS = """(float[SIZE] x, int64[1] k) => (float[?, 32] y, int64[?] best, float[?] distinct) {
    zero = Constant<value_float=0.0>()
    noise = RandomUniformLike<seed=3.0>(x)
    noisy = Mul(x, noise)
    top, best = TopK(noisy, k)
    positive = Greater(x, zero)
    places = NonZero(positive)
    axes = Constant<value_ints=[0]>()
    ids = Squeeze(places, axes)
    rows = Gather(table, ids)
    product = MatMul(rows, w)
    column = Transpose(places)
    shift = Cast<to=1>(column)
    y = Add(product, shift)
    rounded = Round(top)
    distinct = Unique(rounded)
}"""


def with_positives(count, size=9):
    return np.where(np.arange(size) < count, 1, -1) * (abs(floats(size)) + 1), np.array([3])


@pytest.mark.parametrize("size", ["n", "9"])
def test_a_graph_in_parts_starts_without_its_model(loads, size):
    save(IN_PARTS.replace("SIZE", size))
    calls = [(x.astype(np.float32), k) for x, k in map(with_positives, (4, 7, 2))]
    assert count_loads(loads, calls) == 1
    assert {weight() for weights in loads for weight in weights} == {None}
    assert count_loads(loads, calls[::-1]) == 0


def test_a_later_part_is_planned_when_its_stored_plans_fail(loads):
    save(IN_PARTS.replace("SIZE", "n"))
    usual, none, far = ([(x.astype(np.float32), k)] for x, k in map(with_positives, (4, 0, 60), (9, 9, 60)))
    count_loads(loads, usual)
    for path in files("*.plan"):
        path.write_bytes(path.read_bytes()[:-1])
        assert [count_loads(loads, usual) for _ in range(2)] == [1, 0]
    count_loads(loads, none)
    assert count_loads(loads, usual + none) == 0
    with pytest.raises(IndexError, match=r"Gather.*index 5\d is out of bounds"):
        start()(*far[0])


def test_branches_are_stored_as_they_are_taken(loads):
    save("""(float[n, 64] x) => (float[?, ?] y) {
        zero = Constant<value_float=0.0>()
        total = ReduceSum<keepdims=0>(x)
        positive = Greater(total, zero)
        y = If(positive)<then_branch = a() => (p) { m = MatMul(x, w) p = RandomNormalLike<seed=1.0>(m) },
                         else_branch = b() => (q) { m = Relu(x) q = RandomNormalLike<seed=2.0>(m) }>
    }""")
    calls = [(abs(floats(3, 64)) * sign,) for sign in (1, -1)]
    assert [count_loads(loads, calls[:count]) for count in (1, 1, 2, 2)] == [1, 0, 1, 0]


def test_a_loop_keeps_its_model(loads):
    save("""(float[n] x) => (int64[1, ?] y) {
        places = NonZero(x)
        passes = Size(places)
        y = Loop(passes, , places)<body = twice(int64 i, bool go, int64[1, ?] a) => (bool on, int64[1, ?] b) {
            on = Identity(go) b = Add(a, a) }>
    }""")
    assert [count_loads(loads, [(floats(9),), (floats(4),)]) for _ in range(2)] == [1, 1]


def test_streams(loads):
    save(
        "(float[t, d] past, float[n, 64] x) => (float[?, 32] y, float[?, 64] all) {"
        " m = Relu(x) all = Concat<axis=0>(past, m) y = MatMul(all, w) }"
    )
    results = []
    for make in (lambda: xrt.Runtime("m.onnx"), start, start):
        loads.clear()
        stream = make().stateful({"past": "all"})
        results.append([stream(floats(n, 64)) for n in (3, 1, 1, 2)])
    np.testing.assert_equal(results[1:], [results[0]] * 2)
    assert not loads


def test_a_session_with_chosen_outputs(loads):
    options = xrt.ort.SessionOptions()
    options.add_session_config_entry("xruntime.cache", "cache")
    feed, (y, rows) = dict(zip(["ids", "bias"], CALLS[0], strict=True)), xrt.Runtime("m.onnx")(*CALLS[0])
    for _ in range(2):
        loads.clear()
        session = xrt.InferenceSession("m.onnx", options)
        np.testing.assert_equal([session.run(names, feed) for names in (["rows"], ["y"])], [[rows], [y]])
    assert not loads


def test_a_nan_check_that_was_turned_off_reaches_no_later_part(loads):
    save("(float[n] x) => (float[?, ?] y) { at = NonZero(x) kept = Gather(x, at) logs = Log(kept) y = Add(logs, x) }")
    start()(np.float32([1, 2, 3]))
    runtime = start(nan_check=True)
    runtime.nan_check = False
    assert np.isnan(runtime(np.float32([0, -2, 0]))).all()  # it broadcasts, so only the second part needs a new plan
