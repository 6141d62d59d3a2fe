"""What a call, a reshape, a definition and the import cost, apart from the arithmetic."""

import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from tables import table
from timing import seconds

import xruntime as xrt

Rows = Iterator[tuple[str, str]]


def seed(a, b, c):
    return (a + b) * (a + c)


def seed_runtime() -> xrt.Runtime:
    g = xrt.Subgraph()
    g.mark_output(seed(*(g.input(name, ["n"]) for name in "abc")), "y")
    return xrt.Runtime(g)


def seed_model() -> onnx.ModelProto:
    return onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 17]>
        seed (float[n] a, float[n] b, float[n] c) => (float[n] y) { p = Add(a, b)  q = Add(a, c)  y = Mul(p, q) }
    """)


def chain(nodes: int, **options) -> xrt.Runtime:
    g = xrt.Subgraph()
    x = y = g.input("x", [8])
    for i in range(nodes):
        y = y + x if i % 2 else y * x
    g.mark_output(y, "y")
    return xrt.Runtime(g, **options)


def stepwise(rt: xrt.Runtime, arrays: dict) -> None:
    for name in "abc":
        rt.reshape_input(name, arrays[name].shape)
    rt.reshape_runtime()
    rt.setup(arrays)
    rt.invoke()


def calls() -> Rows:
    for count in (400, 4_000_000):
        a, b, c, y = (np.ones(count, np.float32) for _ in range(4))
        rt = seed_runtime()
        ways = {
            "NumPy": partial(seed, a, b, c),
            "rt(a, b, c)": partial(rt, a, b, c),
            "compiled function": partial(xrt.compile(seed, strict=True), a, b, c),
            "ONNX model": partial(xrt.Runtime(xrt.load_onnx(seed_model())), a, b, c),
            "rt(a, b, c, out=y)": partial(rt, a, b, c, out=y),
            "reshape, setup and invoke": partial(stepwise, rt, {"a": a, "b": b, "c": c, "y": y}),
            "invoke": rt.invoke,
        }
        for name, call in ways.items():
            yield f"{count:,} elements, {name}", f"{seconds(call, 0.3) * 1e9:,.0f} ns"


def command_line() -> Rows:
    """`xruntime run`, beside programs that do more and more of what it must."""
    steps = {
        "starting Python with NumPy": "import numpy as np",
        "and reading and writing the arrays": "x = dict(np.load('in.npz')); np.save('out.npy', x['a'])",
        "and importing xruntime, loading, planning and running": (
            "import xruntime as xrt; xrt.Runtime(xrt.load_onnx('seed.onnx'))(**x)"
        ),
        "and importing the commands, with Rich": "import xruntime.cli.commands",
    }
    programs = itertools.accumulate(steps.values(), "{}; {}".format)
    commands = {name: ["-c", program] for name, program in zip(steps, programs, strict=True)}
    commands["xruntime run"] = ["-m", "xruntime", "run", "seed.onnx", "in.npz", "-o", "out.npy"]
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(seed_model(), Path(folder, "seed.onnx"))
        for count in (400, 4_000_000):
            np.savez(Path(folder, "in.npz"), **{name: np.ones(count, np.float32) for name in "abc"})
            for name, arguments in commands.items():
                run = partial(subprocess.run, [sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
                yield f"{count:,} elements, {name}", f"{seconds(run, 1) * 1e3:.0f} ms"


def unseen_sizes() -> Rows:
    rt, pool = seed_runtime(), np.ones(100_000, np.float32)
    for centre in (400, 65_536):
        rt(*[pool[:centre]] * 3)
        stream = [[pool[:n]] * 3 for n in np.random.default_rng(0).permutation(range(centre - 150, centre + 150))]
        passes = []
        for _ in range(2):
            for _ in range(1000):
                rt(*[pool[:centre]] * 3)
            start = time.perf_counter()
            for arrays in stream:
                rt(*arrays)
            passes.append(time.perf_counter() - start)
        yield f"Sizes near {centre}, first call over repeat", f"{passes[0] / passes[1]:.2f}x"


def reshapes() -> Rows:
    for fuse in (True, False):
        rt, shapes = chain(1000, fuse=fuse), itertools.cycle([(n,) for n in range(2, 400)])
        taken = seconds(lambda rt=rt, shapes=shapes: (rt.reshape_input("x", next(shapes)), rt.reshape_runtime()))
        yield f"Reshape of 1,000 nodes, fuse={fuse}", f"{taken * 1e6:.2f} us"


def definitions() -> Rows:
    x = np.ones(8, np.float32)
    yield "Definition to first result", f"{seconds(lambda: seed_runtime()(x, x, x), 0.3) * 1e3:.2f} ms"
    for nodes in (1000, 10_000, 100_000):
        code = (
            "import overheads, time; peak = overheads.peak_megabytes;"
            f"before, start = peak(), time.perf_counter(); overheads.chain({nodes})([1.0]*8);"
            "print(f'{time.perf_counter() - start:.2f} s, {peak() - before:.0f} MB')"
        )
        yield f"Definition to first result, {nodes:,} nodes", fresh(code)


def normalised_chain(x):
    y = np.tanh(x - x.mean(0)) * 2
    return y / np.sqrt((y * y).sum(-1, keepdims=True))


def time_and_memory(rows: int) -> str:
    x, function = np.ones((rows, 100), np.float32), xrt.compile(normalised_chain, strict=True)
    function(x[:50])
    before = peak_megabytes()
    return f"{seconds(partial(function, x), 0.3) * 1e3:.3f} ms, {peak_megabytes() - before:.1f} MB"


def elements() -> Rows:
    for rows in (1000, 10_000, 100_000, 1_000_000):
        code = f"import overheads; print(overheads.time_and_memory({rows}))"
        yield f"Two reductions and a chain, {rows * 100:,} elements", fresh(code)


def peak_megabytes() -> float:
    with open("/proc/self/status") as status:
        return next(int(row.split()[1]) for row in status if row.startswith("VmHWM")) / 1024


def fresh(code: str) -> str:
    command = [sys.executable, "-c", f"import sys; sys.path.append({sys.path[0]!r}); {code}"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def imports() -> Rows:
    code = "import numpy, time; start = time.perf_counter(); import xruntime; print(time.perf_counter() - start)"
    yield "Import, beyond NumPy", f"{sorted(float(fresh(code)) for _ in range(7))[3] * 1e3:.0f} ms"


if __name__ == "__main__":
    parts = calls, command_line, unseen_sizes, reshapes, definitions, elements, imports
    table(["What", "Cost"], (row for part in parts for row in part()))
