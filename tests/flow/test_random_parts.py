"""The random formulas, with lines moved into branches and loops, and cut into parts. None of that changes a result.

python tests/flow/test_random_parts.py FIRST_SEED LAST_SEED
"""

import contextlib
import itertools
import random
import sys
import traceback

import numpy as np
import pytest
from random_graphs import Formula, as_tuple, outputs_like

import xruntime as xrt

forgets_sizes = xrt.numpy_op(lambda x: ([None] * x.ndim, x.dtype))(lambda x: x)
keeps_sizes = xrt.numpy_op(lambda x: (x.shape, x.dtype))(lambda x: x)


def disguised(way, compute, seed):
    """`compute()`, by way of a cut, a branch or a loop. `seed` is any tensor of the subgraph."""

    def line():
        result = compute()
        return result if isinstance(result, xrt.Tensor) else seed.graph.constant(result)

    always = xrt.count_nonzero(seed) >= 0
    if way == "branch":
        return xrt.cond(always, line, lambda: xrt.zeros_like(line()))
    if way == "scan":
        return xrt.scan(lambda _, row: (None, line()), None, xrt.stack([always] * 2))[1][1]
    if way == "loop":
        first = (always, xrt.zeros_like(line()))
        return xrt.while_loop(lambda state: state[0], lambda state: (~state[0], line()), first)[1]
    return {"forgets": forgets_sizes, "keeps": keeps_sizes}[way](line())


def in_parts(formula):
    """Gives the formula a body with the same results, and returns its subgraph."""
    choose = random.Random(formula.seed).choice
    source, plain = formula.source, formula.constants["formula"]
    for line in formula.lines:
        name, expression = line.split(" = ", 1)
        if way := choose([None] * 6 + ["branch", "scan", "loop", "forgets", "keeps"]):
            source = source.replace(line, f"{name} = disguised({way!r}, lambda: {expression}, v00)")
    formula.source, formula.constants["disguised"] = source, disguised
    exec(source, formula.constants)
    graph = formula.subgraph()
    formula.constants["formula"] = plain
    return graph


def check_seed(seed):
    formula = Formula(seed)
    try:
        graph = in_parts(formula)
        run = xrt.Runtime(graph, backend=xrt.backends()[seed % len(xrt.backends())], fuse=seed % 5 > 0)
        for number, arrays in enumerate(itertools.islice(formula.stream(2000), 4)):
            if (expected := formula.expected(arrays)) is None:
                with contextlib.suppress(xrt.Error):
                    run(*arrays)
                continue
            out = outputs_like(expected, seed) if number == 3 else None
            formula.assert_matches(as_tuple(run(*arrays, out=out)), expected)
            check_stepwise_shapes(run, arrays, expected)
    except Exception as error:
        error.add_note(str(formula))
        raise


def check_stepwise_shapes(run, arrays, expected):
    for name, array in zip(run.input_names, arrays, strict=True):
        run.reshape_input(name, array.shape)
    with contextlib.suppress(xrt.StateError):
        run.reshape_runtime()
        for name, array in zip(run.output_names, expected, strict=True):
            assert run.shape(name) == np.shape(array)


@pytest.mark.parametrize("seed", range(40))
def test_random_formulas_in_parts(seed):
    check_seed(seed)


if __name__ == "__main__":
    for number in range(*map(int, sys.argv[1:])):
        try:
            check_seed(number)
        except Exception:
            traceback.print_exc(-3, file=sys.stdout)
