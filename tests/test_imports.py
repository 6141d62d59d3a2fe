"""Imports run one way, and `import xruntime` needs NumPy alone."""

import ast
import subprocess
import sys
from pathlib import Path

import xruntime

PACKAGE = Path(xruntime.__file__).parent
LAYERS = [
    "_native",
    "errors",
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
    "insight",
    "engine",
    "runtime",
    "tracing",
    "onnx",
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
        for target in imported(path)
        if target in LAYERS and LAYERS.index(target) > LAYERS.index(layer)
    ]
    assert upward == []


def test_no_extra_is_imported():
    code = "import sys, xruntime; print(sorted({'onnx', 'typer', 'rich', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_the_onnx_backend_is_imported_on_first_use():
    subprocess.run([sys.executable, "-c", "import xruntime; xruntime.onnx.backend.prepare"], check=True)
