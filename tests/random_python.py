"""Random Python programs, compiled and plain, over several calls: random_python.py FIRST LAST

The programs mix array statements with branches, loops, attributes, aliases, views, exceptions and effects. Whatever
they add up is small and whole, so every result must have NumPy's bits.
"""

import copy
import itertools
import linecache
import random
import sys
import traceback
import warnings

import numpy as np

import xruntime as xrt
from xruntime.splitting import costs

CALLS = 7
PRELUDE = """
import numpy as np

class State:
    def __init__(self, m, v):
        self.m, self.v, self.gain, self.log = m, v, v[0].item(), []
        self.table = {"m": m + 1, "v": v - 1}
        self.rows = [v + 2, v * 2]

    @property
    def noisy(self):
        self.log.append("read")
        self.gain = 3 - self.gain
        return self.v

def poke(state, x):
    state.log.append(x.tolist())
    x[...] = x % 5 + 1
    return x

def bend(x):
    y = np.abs(x) - 2
    return np.where(y > 0, y, -x)

def flipped(x):
    return x[::-1]

def fail_if(test):
    if test:
        raise KeyError("asked to")
"""
# M is a matrix, V a vector, S a scalar and T a test. Lower case is a variable, which a statement may write.
# `+` makes a copy, since NumPy garbles a row that is assigned from a column of the same matrix.
RULES = {
    "m": ["m0", "m1", "m2"],
    "v": ["v0", "v1", "v2"],
    "s": ["s0", "s1"],
    "i": ["0", "-1", "j", "j", "n - 1 - j"],
    "M": [
        *["{m}", "{m}", "{m}.T", "{m}[::-1]", "state.m", "state.table['m']", "{m}.copy()", "np.asarray({m})"],
        *["({M} + {M})", "({M} - {V})", "({M} * {S} % 7)", "np.maximum({M}, {M})", "(-{M})", "abs({M})"],
        *["np.where({M} > {S}, {M}, {V})", "({V}[:, None] - {V})", "({M} % 3 @ ({M} % 3))", "({M} + 1).T"],
        *["bend({M})", "flipped({M})", "poke(state, {m})", "np.sort({M})", "{M}[index]", "({M} if {T} else {M})"],
    ],
    "V": [
        *["{v}", "{v}", "{m}[{i}]", "{m}[:, {i}]", "{v}[::-1]", "state.v", "state.rows[j % 2]", "state.rows[1]"],
        *["({V} + {V})", "({V} * 2 - {S})", "({M} % 7).sum(axis=0)", "{M}.max(axis=1)", "np.clip({V}, -3, 4)"],
        *[
            "{V}.reshape(-1)",
            "np.roll({V}, 1)",
            "{V}.astype({v}.dtype)",
            "({V} * state.gain % 5)",
            "({V} * (4 / k)).astype({v}.dtype)",
            "{m}[index[0]]",
        ],
        *[
            "state.noisy",
            "bend({V})",
            "poke(state, {v})",
            "{V}[index]",
            "np.array([(row % 3).sum() + 1 for row in {M}])",
        ],
    ],
    "S": [
        *["{s}", "2", "j", "k", "{v}[{i}]", "{m}[{i}, 0]", "({V} % 7).sum()", "{M}.min()", "len({v})", "state.gain"],
        *[
            "(4 // k)",
            "int(4 / k)",
            "({S} + {S})",
            "int({V}.max())",
            "({v}[{v} > 0] % 4).sum()",
            "{v}[{v} > {S}].max()",
        ],
    ],
    "T": ["{S} > {S}", "({M} + {V} > 3).any()", "k", "j % 2", "not ({V} * 2 < 5).all()", "k > 1 and {S} < 2"],
    "simple": [
        *["{m} = {M}", "{m} = {M} + {M}", "{v} = {V}", "{v} = {V} - {V}", "{s} = {S}", "{m} += {M}", "{v} -= {V}"] * 2,
        *["{m}[{i}] = +{V}", "{m}[1:, :-1] += {M}[:-1, 1:]", "{m}[:, {i}] -= {V}", "{v}[{i}] = {S}", "{s} += {S}"] * 2,
        *["{v}[:j] = +{V}[:j]", "{m}[{m} > {S}] = 1", "{v}[index] = {V}", "{v}[index] += {V}", "{m}[...] = {M} % 9"],
        *["m0, m1 = {M}, {M}", "v0 = v1 = {V}", "{m}[0] = {v} = +{V}", "t = {M} + 1\n{m} = t * 2 - t"],
        *["t = {m}[1:]\nt += 1\nt[0] = +{V}", "t = {M} * 2\n{v} = t[0]\n{m} = t"],
        *["state.m = {M}", "state.v += {V}", "state.m[{i}] = +{V}", "state.table['v'] -= {V}", "state.gain += 1"],
        *["state.log.append({S})", "state.log.append(({V} + 1).tolist())", "state.rows[j % 2] = {V}", "fail_if({T})"],
        *["late = lambda: {V}", "{v} = late() + {V}", "if k > 2:\n    {m} += 1\n    {m} = t + 1"],
        *["if k == 1:\n    {v} -= 1\n    {v} = {v}[1:] + {V}"],
    ],
    "compound": [
        *["if {T}:\n{block}", "if {T}:\n{block}\nelse:\n{block}", "for j in range(n):\n{block}"] * 2,
        "for j in range(2):\n{block}\n    if {T}:\n        break\n{block}",
        "for j in range(n):\n    if {T}:\n        continue\n{block}\nelse:\n{block}",
        "while ({V} * 2 > -3).any() and (fuel := fuel - 1) > 0:\n{block}",
        "while ({V} % 3).sum() + 1 < fuel:\n    fuel -= 4\n{block}",
        "try:\n{block}\nexcept (LookupError, ArithmeticError, NameError, ValueError):\n{block}",
        "try:\n{block}\nfinally:\n{block}",
        "with np.errstate(all='raise'):\n{block}",
        "if {T}:\n    return {M}, {V} + 1",
    ],
}


class Grammar(dict):
    def __init__(self, rng, depth=0):
        self.rng, self.depth = rng, depth

    def __missing__(self, symbol):
        if symbol == "block":
            kinds = ["compound" if self.rng.random() < 0.3 - 0.12 * self.depth else "simple" for _ in range(8)]
            count = self.rng.randint(1, 3) if self.depth else self.rng.randint(3, 8)
            text = "\n".join(Grammar(self.rng, self.depth + 1)[kind] for kind in kinds[:count])
            return "\n".join(f"    {line}" for line in text.splitlines())
        if symbol == "compound":
            return self.rng.choice(RULES[symbol]).format_map(Grammar(self.rng, self.depth))
        depth = 0 if symbol == "simple" else self.depth + symbol.isupper()
        rules = RULES[symbol][:4] if symbol.isupper() and depth > 2 else RULES[symbol]
        return self.rng.choice(rules).format_map(Grammar(self.rng, depth))


def program(seed):
    rng = random.Random(seed)
    results = rng.sample(["m0", "m1", "m2", "v0", "v1", "v2", "s0", "s1"], rng.randint(1, 4))
    start = "    n, j, s0, s1, fuel = len(v0), 0, 1, v0[0], 12\n    m2 = m0 * 2 - m1\n    v2 = v0 + v1"
    body = f"{start}\n    late = state.v.copy\n{Grammar(rng)['block']}\n    return {', '.join(results)},\n"
    return f"{PRELUDE}\ndef function(state, m0, m1, v0, v1, index, k):\n{body}"


def load(source, name):
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    module = {"__name__": "generated"}
    exec(compile(source, name, "exec"), module)
    return module


def arguments(rng, n, dtype):
    m0, m1, v0, v1 = (rng.integers(-4, 5, shape).astype(dtype) for shape in [(n, n), (n, n), n, n])
    odd = rng.integers(16)
    index = rng.integers(0, n + 3 * (odd == 0), n)
    m1, v1 = (m0 if odd == 1 else m1), (m0[0] if odd == 2 else v1.astype(np.float32) if odd == 3 else v1)
    return [m0, m1, v0, v1, index, 0 if odd == 4 else int(rng.choice([1, 2, 4]))]


def outcome(function, state, args, results_may_be_copies):
    """All that a caller could see."""
    try:
        result, error = function(state, *args), None
    except Exception as raised:
        frames = traceback.extract_tb(raised.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename.startswith("<program")]
        is_misplaced = isinstance(raised, UnboundLocalError) and sys.version_info < (
            3,
            12,
        )  # by Python itself, at times
        result, error = (), (type(raised), str(raised), is_misplaced or sorted(set(lines)))
    values = [*result, *args, state.m, state.v, state.gain, *state.table.values(), *state.rows]
    arrays = [value for value in values[len(result) * results_may_be_copies :] if isinstance(value, np.ndarray)]
    return {
        "error": error,
        "effects": repr(state.log),
        "values": [(type(x), np.asarray(x).dtype, np.shape(x), repr((np.asarray(x) + 0).tolist())) for x in values],
        "aliases": [(a is b, np.shares_memory(a, b)) for a, b in itertools.combinations(arrays, 2)],
    }


def is_one_native_call(compiled, state, args):
    return hasattr(compiled, "_refusal") and compiled._refusal(state, *args) is None


def check(seed, compile_function=xrt.compile):
    source = program(seed)
    module = load(source, f"<program {seed}>")
    compiled, dtype = compile_function(module["function"]), [np.float64, np.float64, np.int64][seed % 3]
    first = arguments(np.random.default_rng(seed), 3, dtype)
    states = [module["State"](*copy.deepcopy(first[::2][:2])) for _ in range(2)]
    for call in range(CALLS):
        n = 4 if call == CALLS - 1 else 3
        if n != 3:
            states = [module["State"](np.ones((n, n), dtype), np.arange(n, dtype=dtype)) for _ in range(2)]
        with warnings.catch_warnings(action="ignore"):
            calls = [(state, arguments(np.random.default_rng([seed, call]), n, dtype)) for state in states]
            is_whole = is_one_native_call(compiled, *calls[1])
            expected, actual = outcome(module["function"], *calls[0], is_whole), outcome(compiled, *calls[1], is_whole)
        if is_whole and actual["error"] and issubclass(actual["error"][0], xrt.Error):
            # One native call that fails after it has begun to write gives its own message, and may have done more.
            assert expected["error"] and issubclass(actual["error"][0], expected["error"][0]), f"seed {seed}"
            return
        for key, value in expected.items():
            assert actual[key] == value, (
                f"seed {seed}, call {call}: {key} differ\n{source.removeprefix(PRELUDE)}\n{value}\n{actual[key]}"
            )


if __name__ == "__main__":
    costs.WARM_UP_NS = 0
    for seed in range(*map(int, sys.argv[1:])):
        check(seed)
