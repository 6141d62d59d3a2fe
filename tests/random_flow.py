"""Random lines whose sizes or paths the data decide, and those of their ops that NumPy lacks."""

import numpy as np
from random_lines import EXACT, SMALL, pick

# Each keeps the dtype and the rank of `a`, and only moves or chooses elements. X is an outer tensor.
BODIES = ["a", "a[1:]", "xp.concatenate([a, a[..., :1]], -1)", "xp.maximum(a, xp.flip(a, 0))", "xp.sort(a, 0)"]
BODIES += ["xp.minimum(a, X)", "xp.roll(a, 1, -1)", "X", "a[xp.arange(a.shape[0]) % 3 > 0]"]


class Flow:
    @staticmethod
    def top_k(x, k, *, axis, largest):
        if k > x.shape[axis]:
            raise ValueError("k is too large")
        ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
        places = np.argsort(-ranks if largest else ranks, axis, stable=True).take(range(k), axis)
        return np.take_along_axis(x, places, axis), places

    @staticmethod
    def cond(test, if_true, if_false, *operands):
        return (if_true if test else if_false)(*operands)

    @staticmethod
    def while_loop(test, body, state):
        while test(state):
            state = body(state)
        return state

    @staticmethod
    def scan(body, state, xs):
        """For rows that are like the state."""
        rows = np.empty((len(xs), *state.shape), state.dtype)
        for number, x in enumerate(xs):
            state, rows[number] = body(state, x)
        return state, rows


def ordering(f):
    x = pick(f, SMALL, EXACT, rank=1)
    axis = f.random.randrange(x.ndim)
    k = f.random.choice([1, f"{x}.shape[{axis}] // 3", f"xp.count_nonzero({x}) % ({x}.shape[{axis}] + 1)"])
    best = f"xp.top_k({x}, {k}, axis={axis}, largest={f.random.random() < 0.5})"
    lines = [(f"xp.sort({x}, {axis})", x.kind), (f"xp.argsort({x}, {axis}, stable=True)", EXACT)]
    f.add(*f.random.choice([*lines, (f"{best}[0]", x.kind), (f"{best}[1]", EXACT)]))


def selection(f):
    x, y = pick(f, rank=1), pick(f, SMALL, EXACT, rank=1)
    axis, part = f.random.randrange(y.ndim), f.random.choice(["index", "inverse", "counts"])
    lines = [
        (f"{x}[{y} > 0]", x.kind),
        (f"{y}[{y} > {f.random.choice([0, 3])}]", y.kind),
        (f"{y}[..., {y}[{'0, ' * (y.ndim - 1)}:] != 1]", y.kind),
        (f"{x}[:xp.count_nonzero({y}) % 7]", x.kind),
        (f"xp.nonzero({y})[{axis}]", EXACT),
        (f"xp.argwhere({y} < 1)", EXACT),
        (f"xp.unique({y})", y.kind),
        (f"xp.unique({y}, return_{part}=True)[1]", EXACT),
    ]
    f.add(*f.random.choice(lines))


def control(f):
    x, count = pick(f, rank=1), f"xp.count_nonzero({pick(f, SMALL, EXACT)}) % 3"
    first, second = (f"lambda a: {body.replace('X', x.name)}" for body in f.random.sample(BODIES, 2))
    passes = f"lambda s: s[0] < {count}, lambda s: (s[0] + 1, ({first})(s[1]))"
    running = "lambda s, row: (xp.maximum(s, row), xp.minimum(s, row))"
    lines = [
        f"xp.cond({count} == 0, {first}, {second}, {x})",
        f"xp.while_loop({passes}, (np.int64(0), {x}))[1]",
        f"xp.scan({running}, xp.zeros({x}.shape[1:], {x}.dtype), {x})[{f.random.randrange(2)}]",
    ]
    f.add(f.random.choice(lines), x.kind)


FLOW_WEIGHTS = {ordering: 3, selection: 4, control: 5}
