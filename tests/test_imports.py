"""Imports run one way and form no cycle, and `import xruntime` needs NumPy alone."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import xruntime

PACKAGE = Path(xruntime.__file__).parent
NATIVE = Path(__file__).parents[1] / "native"
LAYERS = [
    "_native",
    "api",
    "collector",
    "errors",
    "float_errors",
    "graph",
    "program",
    "primitives",
    "ops",
    "compiler",
    "loops",
    "backends",
    "machine",
    "thread_limits",
    "arrays",
    "nan_check",
    "splitting",
    "insight",
    "engine",
    "flow",
    "state",
    "stream",
    "signature",
    "onnx",
    "cache",
    "calls",
    "runtime",
    "tracing",
    "ort",
    "cli",
    "__main__",
]


def imported(path):
    """Apart from those for type annotations."""
    nodes = [ast.parse(path.read_text())]
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.ImportFrom) and node.module.startswith("xruntime"):
            yield from [f"{node.module}.{alias.name}".split(".")[1] for alias in node.names]
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            nodes += ast.iter_child_nodes(node)


def test_imports_run_one_way():
    upward = [
        (str(path), target)
        for path in PACKAGE.rglob("*.py")
        if (layer := path.relative_to(PACKAGE).parts[0].removesuffix(".py")) != "__init__"
        if path != PACKAGE / "onnx" / "backend.py"  # alone in its package, it lies above the runtime
        for target in imported(path)
        if target in LAYERS and LAYERS.index(target) > LAYERS.index(layer)
    ]
    assert upward == []


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def every_import(path, modules):
    """The package's modules that a file imports anywhere: also in a function, or for annotations alone."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from [alias.name for alias in node.names if alias.name in modules]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            for alias in node.names:
                yield from [name for name in (f"{node.module}.{alias.name}", node.module) if name in modules][:1]


def require_no_cycle(needs):
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" -> ".join(reversed(error.args[1])))


def test_no_files_import_each_other():
    modules = {module_name(path): path for pattern in ("*.py", "*.pyi") for path in PACKAGE.rglob(pattern)}
    needs = {name: set(every_import(path, modules)) - {name} for name, path in modules.items()}
    assert "xruntime.graph.sizes" in needs["xruntime.graph.value"]
    require_no_cycle(needs)


def test_no_headers_include_each_other():
    needs = {
        path.relative_to(NATIVE).as_posix(): re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE)
        for path in NATIVE.rglob("*.h")
    }
    included = {name for names in needs.values() for name in names}
    assert included and included <= needs.keys()
    require_no_cycle(needs)


def test_no_extra_is_imported():
    extras = {
        "onnx",
        "typer",
        "rich",
        "decimal",
        "xruntime.tracing",
        "xruntime.compiler.pipeline",
        "scipy",
        "xruntime.api",
        "xruntime.ort",
        "xruntime.cache",
        "xruntime.onnx.loader",
    }
    code = f"import sys, xruntime; print(sorted({extras} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_the_onnx_backend_is_imported_on_first_use():
    subprocess.run([sys.executable, "-c", "import xruntime; xruntime.onnx.backend.prepare"], check=True)


def test_compile_is_listed_before_its_first_use():
    code = "import xruntime as x; assert 'compile' in dir(x); from xruntime import *; assert compile is x.compile"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("before", ["pass", "gc.freeze()", "gc.disable()"])
def test_importing_leaves_the_collector_as_it_was(before):
    state = "(gc.isenabled(), gc.get_freeze_count() > 1000)"
    code = f"import gc, numpy; {before}; was = {state}; from xruntime import compile; assert {state} == was"
    subprocess.run([sys.executable, "-c", code], check=True)
