"""This checkout beside another built one, cell by cell and interleaved, to see what a change did.

    compare.py OTHER_CHECKOUT [--suites NAME,...] [--workloads NAME,...] [--sizes NAME,...] [--rounds N]

A ratio is the other's time over ours, so above 1 is a gain. "Best" takes the better of one thread and all, as the
race does.
"""

import argparse
import importlib
import math
import os
import runpy
import statistics
import subprocess
import sys
import time
from pathlib import Path

from race import one_pass
from workloads import SIZES

HERE = Path(__file__).parent


def serve(checkout):
    """Answers each line "suite workload size threads" with microseconds a call."""
    # Each checkout knows how to call its own version.
    xruntime = runpy.run_path(f"{checkout}/benchmarks/race/peers.py")["xruntime"]
    cell = None
    for line in sys.stdin:
        if line != cell:
            cell, (suite, name, size, threads) = line, line.split()
            workload = importlib.import_module(suite).WORKLOADS[name]
            call, stream = xruntime(workload, int(threads)), workload.stream(size)
        one_pass(call, stream)
        passes, stop = [], time.perf_counter() + 0.03
        while len(passes) < 2 or time.perf_counter() < stop:
            passes.append(one_pass(call, stream))
        time.sleep(0.002)  # until the workers sleep, and leave the cores to the other process
        print(statistics.median(passes), flush=True)


def start(checkout):
    environment = {**os.environ, "PYTHONPATH": str(checkout)}
    pipe = subprocess.PIPE
    command = [sys.executable, __file__, "--serve", checkout]
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment)


def ask(server, *cell):
    print(*cell, file=server.stdin, flush=True)
    return float(server.stdout.readline())


def compare(servers, cell, rounds):
    """Prints a row, and returns its best ratio."""
    times = []
    for threads in (1, os.cpu_count()):
        turns = [[ask(server, *cell, threads) for server in servers] for _ in range(rounds)]
        times.append([statistics.median(column) for column in zip(*turns, strict=True)])
    ours, other = map(min, zip(*times, strict=True))
    ratios = "".join(f"{theirs / mine:8.2f}" for mine, theirs in times)
    print(f"{'/'.join(cell[1:]):28}{ours:10.1f}{other / ours:8.2f}{ratios}", flush=True)
    return other / ours


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("other", type=Path)
    for flag, default in (("suites", ["workloads"]), ("workloads", None), ("sizes", SIZES)):
        parser.add_argument(f"--{flag}", type=lambda text: text.split(","), default=default)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with start(HERE.parents[1].resolve()) as ours, start(args.other.resolve()) as other:
        for suite in args.suites:
            print(f"{suite:28}{'us':>10}{'best':>8}{'one':>8}{'all':>8}")
            names = [x for x in importlib.import_module(suite).WORKLOADS if x in (args.workloads or [x])]
            cells = [(suite, name, size) for name in names for size in args.sizes]
            if ratios := [compare((ours, other), cell, args.rounds) for cell in cells]:
                print(f"geomean {math.prod(ratios) ** (1 / len(ratios)):.3f}, worst {min(ratios):.2f}\n")


if __name__ == "__main__":
    serve(sys.argv[2]) if sys.argv[1:2] == ["--serve"] else main()
