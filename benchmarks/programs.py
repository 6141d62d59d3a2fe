"""The example programs beside NumPy, Numba and JAX: programs.py [name ...] [--threads N] [--check]"""

import argparse
import copy
import os
import runpy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tables import TITLES, summarise, table
from timing import seconds

import xruntime as xrt
from xruntime.tracing.compiled import Compiled

FOLDER = Path(__file__).parents[1] / "examples" / "programs"
SIZES = {  # what each program's make_arguments is given: small, then large
    "adam": (1000, 4_000_000),
    "cross_entropy": (16, 20_000),
    "feature_scaling": (32, 100_000),
    "game_of_life": (32, 2000),
    "gaussian_mixture": (128, 250_000),
    "heat_stencil": (32, 2000),
    "image_preparation": (32, 1080),
    "kmeans": (64, 50_000),
    "mesh_normals": (100, 200_000),
    "nbody": (16, 1000),
    "option_pricing": (400, 1_000_000),
    "track_length": (400, 1_000_000),
}
Program = Callable[..., Any]


def load(name: str) -> tuple[Program, Program]:
    """A program's plain function, and the maker of its arguments."""
    names = runpy.run_path(str(FOLDER / f"{name}.py"))
    members = [*names.values(), *[x for kind in names.values() if isinstance(kind, type) for x in vars(kind).values()]]
    return next(x for x in members if isinstance(x, Compiled)).__wrapped__, names["make_arguments"]


def contestants(name: str, plain: Program, options: argparse.Namespace) -> dict[str, Program]:
    found = {"xruntime": xrt.compile(plain, strict=True, threads=options.threads), "numpy": plain}
    if "numba" in options.peers:
        import programs_numba

        found["numba"] = programs_numba.build(name, options.threads)
    if "jax" in options.peers:
        import programs_jax

        found["jax"] = programs_jax.build(name, plain)
    return found


def answer(program: Program, arguments: tuple[Any, ...]) -> list[Any]:
    """The results as a flat list, or the first argument of a program that works in place."""
    arguments = copy.deepcopy(arguments)
    result = program(*arguments)
    result = arguments[0] if result is None else result
    if isinstance(result, dict):
        return [result[key] for key in sorted(result)]
    return list(result) if isinstance(result, tuple) else [result]


def check(programs: dict[str, Program], arguments: tuple[Any, ...]) -> None:
    expected = answer(programs["numpy"], arguments)
    for label, program in programs.items():
        for actual, wanted in zip(answer(program, arguments), expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5, err_msg=label)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SIZES))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--peers", nargs="*", default=["numba", "jax"], choices=["numba", "jax"])
    parser.add_argument("--budget", type=float, default=0.3, help="seconds for each cell")
    parser.add_argument("--check", action="store_true", help="compare the answers at the small size, and time nothing")
    options = parser.parse_args()
    # JAX takes every core that it may run on.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    leads: dict[str, dict[str, float]] = {}
    rows = []
    for name in options.names:
        plain, make_arguments = load(name)
        programs = contestants(name, plain, options)
        for size in SIZES[name][: 1 if options.check else None]:
            arguments = make_arguments(np.random.default_rng(0), size)
            check(programs, arguments)
            if options.check:
                print(f"{name}: {', '.join(programs)} agree")
                continue
            times = {label: seconds(partial(run, *arguments), options.budget) for label, run in programs.items()}
            ours = times.pop("xruntime")
            for label, time in times.items():
                leads.setdefault(f"Lead over {TITLES[label]}", {})[f"{name}, size {size:,}"] = time / ours
            rows.append((f"`{name}`", f"{size:,}", ours * 1e6, *[f"{time / ours:.2f}x" for time in times.values()]))
    if rows:
        table(["Program", "Size", "Time, us", *leads], rows)
    for title, ratios in leads.items():
        summarise(title, ratios)


if __name__ == "__main__":
    main()
