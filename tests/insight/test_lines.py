"""`explain` and `profile` of a function that is not one native call."""

import sys

import numpy as np
import pytest

import xruntime as xrt

X = np.arange(1.0, 9)


def helper(x):
    return x * x + 1


def solve(x, log):
    log.append("called")
    x *= 2
    x += 1
    head = x[:4]
    ordered = np.sort(helper(x))
    if (ordered * 2).max() < 0:
        return x * 3 + 1
    z = x * 1j + 1
    return ordered + 1, head, z


def rows(text, function=solve):
    """By their distance from the `def`."""
    numbered = [line.split(None, 1) for line in text.splitlines() if line.strip()[:1].isdigit()]
    return {int(number) - function.__code__.co_firstlineno: " ".join(rest.split()) for number, rest in numbered}


def test_explain_gives_each_line_its_verdict():
    text = xrt.compile(solve).explain(X, [])
    assert f"test_lines.py:{solve.__code__.co_firstlineno + 1}" in text.splitlines()[0]
    assert [rows(text)[line] for line in range(1, 10)] == [
        'Python log.append("called") it calls append',
        "native 1 x *= 2",
        "native 1 x += 1",
        "Python head = x[:4] it binds a view or an alias",
        "Python ordered = np.sort(helper(x)) it calls sort",
        "mixed 2 if (ordered * 2).max() < 0: it branches",
        "return x * 3 + 1 this call did not reach it",
        "Python z = x * 1j + 1 complex128 array is not a plain array or number",
        "Python return ordered + 1, head, z NumPy does one operation as quickly",
    ]
    assert rows(text, helper)[1] == "native 1 return x * x + 1"


def test_explain_runs_the_function_once_on_copies_of_the_arrays():
    x, log = X.copy(), []
    xrt.compile(solve).explain(x, log=log)
    assert log == ["called"] and x.tolist() == X.tolist()


def test_explain_gives_the_tracers_reason():
    def function(x):
        print(end="")
        y = x * 2 + 1
        return np.pad(y * y, 1, mode="median")

    found = rows(xrt.compile(function).explain(X), function)
    assert found[2].startswith("native 1") and "median" in found[3].partition('"median")')[2]


def test_explain_says_when_there_is_no_source():
    function = eval("lambda x: sorted(x * 2 + 1)")
    assert "is all Python, since its source is missing" in xrt.compile(function).explain(X)


def test_source_stays_text(tmp_path):
    path = tmp_path / "odd.py"
    path.write_text("def function(x):\n    return sorted(x * 2 + 1)  # \x1b[2J\n")
    names = {}
    exec(compile(path.read_text(), str(path), "exec"), names)
    assert "# \\x1b[2J" in xrt.compile(names["function"]).explain(X)


def test_without_arguments_there_is_nothing_to_run():
    compiled = xrt.compile(solve)
    compiled(X.copy(), [])
    with pytest.raises(xrt.StateError, match="pass the arguments"):
        compiled.explain()


def test_profile_times_the_lines_that_ran():
    x, log, tracer = X.copy(), [], sys.gettrace()
    profile = xrt.compile(solve).profile(x, log, repeat=2)
    lines = {line.number - solve.__code__.co_firstlineno: line for line in profile.lines}
    assert [number for number in range(1, 10) if not lines[number].seconds] == [3, 7]  # a region counts at its start
    assert (lines[2].runs_as, lines[2].regions, lines[5].reason) == ("native", [1], "it calls sort")
    assert lines[helper.__code__.co_firstlineno + 1 - solve.__code__.co_firstlineno].seconds > 0
    assert len(log) == 5 and x.tolist() == X.tolist() and sys.gettrace() is tracer
    assert "2 calls" in repr(profile) and len(rows(profile.table(top=2))) == 2
    with pytest.raises(ValueError, match="at least 1"):
        xrt.compile(solve).profile(x, log, repeat=0)
