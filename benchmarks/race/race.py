"""Time contestants on streams of changing shapes, each in a process of its own.

    race.py [--only NAME,...] [--workloads NAME,...] [--sizes NAME,...] [--suite FILE] [--avx2] [--json FILE]

A cell is microseconds a call, arrays in and a fresh array out, with every shape already seen
once, on the better of one thread and all threads. A wrong result is no result.
"""

import argparse
import importlib
import json
import math
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import avx2
import numpy as np
from peers import CONTESTANTS, numpy
from workloads import SIZES

sys.path.append(str(Path(__file__).parents[1]))
from tables import geomean, race_table


def one_pass(call, stream):
    start = time.perf_counter()
    for arrays in stream:
        call(*arrays)
    return (time.perf_counter() - start) / len(stream) * 1e6


def measure(name, workload, sizes, threads):
    start = time.perf_counter()
    call = CONTESTANTS[name](workload, threads)
    call(*workload.stream("small")[0])
    cells = {"ready": (time.perf_counter() - start) * 1e6}
    for size in sizes:
        stream = workload.stream(size)
        cells[f"{size}/unseen"] = one_pass(call, stream[1:])
        got, want = call(*stream[0]), numpy(workload, 1)(*stream[0])
        assert got.flags.c_contiguous and got.dtype == want.dtype and got.shape == want.shape
        assert np.allclose(got, want, rtol=workload.rtol, atol=workload.rtol), "wrong result"
        del got, want
        passes, stop = [], time.perf_counter() + 0.25
        while len(passes) < 3 or time.perf_counter() < stop:
            passes.append(one_pass(call, stream))
        cells[size] = float(np.median(passes))
    return cells


def lane(name, suite, workloads, sizes):
    best = {}
    for w in workloads:
        for threads in {os.cpu_count()} if name in ("numpy", "jax") else {1, os.cpu_count()}:
            try:
                cells = measure(name, suite[w], sizes, threads)
            except Exception as error:  # a contestant that cannot run a workload sits it out
                print(f"{name} {w}: {type(error).__name__} {str(error)[:80]}", file=sys.stderr)
                best = {key: value for key, value in best.items() if not key.startswith(f"{w}/")}
                break
            for key, value in cells.items():
                best[f"{w}/{key}"] = min(value, best.get(f"{w}/{key}", math.inf))
    print(json.dumps(best))


def main():
    parser = argparse.ArgumentParser()
    for flag, default in (("only", CONTESTANTS), ("workloads", ()), ("sizes", SIZES)):
        parser.add_argument(f"--{flag}", type=lambda s: s.split(","), default=list(default))
    parser.add_argument("--suite", default=os.path.join(os.path.dirname(__file__), "workloads.py"))
    parser.add_argument("--avx2", action="store_true", help="hold xruntime and the peers to AVX2")
    parser.add_argument("--json", help="a file for the leads")
    parser.add_argument("--lane")
    parser.add_argument("--need", type=float, nargs=2, metavar=("GEOMEAN", "WORST"), default=(0, 0))
    args = parser.parse_args()
    sys.path.append(str(Path(args.suite).resolve().parent))
    suite = importlib.import_module(Path(args.suite).stem).WORKLOADS  # torch.compile imports a function's module
    args.workloads = args.workloads or list(suite)
    if args.avx2:
        os.environ.update(avx2.ENVIRONMENT)
        CONTESTANTS["xruntime"] = partial(CONTESTANTS["xruntime"], backend="avx2")
    if args.lane:
        return lane(args.lane, suite, args.workloads, args.sizes)
    results = {}
    for name in args.only:
        command = [sys.executable, __file__, *sys.argv[1:], "--lane", name]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        results[name] = json.loads(done.stdout.splitlines()[-1]) if done.returncode == 0 else {}
    cells = {f"{w}/{size}": (suite[w].about, size) for w in args.workloads for size in args.sizes}
    print("Times are microseconds a call.")
    leads = race_table(["Formula", "Size"], cells, results, avx2.UNHELD if args.avx2 else (), args.json)
    sys.exit(bool(leads) and (geomean(leads.values()) < args.need[0] or min(leads.values()) < args.need[1]))


if __name__ == "__main__":
    main()
