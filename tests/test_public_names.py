"""Every public name has a docstring and a typed signature, for `help`, editors and the API reference."""

import ast
import inspect
import pydoc
import re
from pathlib import Path

import pytest

import xruntime as xrt
from xruntime import ort
from xruntime.graph.op import Op
from xruntime.insight.line_profile import LineProfile
from xruntime.insight.profile import Profile
from xruntime.insight.svg import Picture
from xruntime.onnx import backend
from xruntime.ops.dispatch import Ufunc
from xruntime.tracing.compiled import Compiled

PACKAGE = Path(xrt.__file__).parent
# The builder's other members serve the front ends.
BUILDER = {"Subgraph": ("input", "output", "internal", "constant", "mark_output")}
NOT_FOR_USERS = {"Tensor.graph", "Tensor.slot", "Tensor.value", "Tensor.weak", "Tensor.item", "Tensor.tolist"}


def public():
    found = {name: getattr(xrt, name) for name in dir(xrt) if not name.startswith("_")}
    found |= {f"linalg.{name}": x for name, x in vars(xrt.linalg).items() if isinstance(x, Op) and name in LINALG}
    found |= {f"ort.{name}": getattr(ort, name) for name in [*ort.__all__, "install", "get_version_string"]}
    found |= {f"ort.errors.{name}": getattr(ort.errors, name) for name in ort.errors.__all__}
    found |= {x.__name__: x for x in (xrt.onnx.operator, backend.Backend, backend.PreparedModel)}
    found |= {x.__name__: x for x in (Compiled, Profile, LineProfile, Picture)}
    return {name: x for name, x in found.items() if not inspect.ismodule(x)}


def stub(name):
    return ast.parse((PACKAGE / name).read_text()).body


LINALG = {node.name for node in stub("api/linalg.pyi") if isinstance(node, ast.FunctionDef)}
OPS = {name: x for name, x in public().items() if isinstance(x, Op)}


def functions():
    """Those written in Python, with the methods and properties of the classes."""
    for name, thing in public().items():
        if inspect.isfunction(thing):
            yield name, thing
        for member in BUILDER.get(name, dir(thing)) if inspect.isclass(thing) else ():
            found = getattr(thing, member, None)
            found = found.fget if isinstance(found, property) else getattr(found, "__func__", found)
            is_ours = inspect.isfunction(found) and found.__module__.startswith("xruntime")
            if is_ours and not member.startswith("_") and f"{name}.{member}" not in NOT_FOR_USERS:
                yield f"{name}.{member}", found


def test_everything_has_a_docstring():
    things = public() | dict(functions())
    assert len(things) > 400
    # A named tuple's default docstring is its signature.
    assert [name for name, x in things.items() if not (x.__doc__ or "").strip().endswith(".")] == []


def test_named_parameters_have_a_type():
    vague = [
        f"{name}: {parameter}"
        for name, function in [*functions(), *OPS.items()]
        if not name.startswith("Tensor.")  # see the test of its stub
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name == "options"
        or (parameter.annotation in (parameter.empty, "Any") and parameter.name not in ("self", "cls"))
        if parameter.name not in ("arrays", "named", "kwargs")  # those of the user's own function, or of ONNX's runner
    ]
    assert vague == []
    assert [name for name, op in OPS.items() if "Value" in str(inspect.signature(op))] == []


@pytest.mark.parametrize("name", ["sum", "exp", "divmod", "conv", "linalg.norm"])
def test_help_shows_an_op_with_its_signature(name):
    text = pydoc.render_doc(OPS[name], renderer=pydoc.plaintext)
    assert re.search(rf"{name}\(\w+: TensorLike, .*\) -> .*TensorOrArray", text)
    assert OPS[name].__doc__.splitlines()[2] in text


def outline(parameters):
    return [(p.name, p.kind, p.default) for p in parameters if p.name != "out" and "VAR" not in p.kind.name]


def test_the_stubs_have_the_parameters_of_the_rules():
    for name, op in OPS.items():
        declared, real = (inspect.signature(x).parameters.values() for x in (op, op.rule))
        if isinstance(op, Ufunc):
            assert sum(p.kind is p.POSITIONAL_ONLY for p in declared) == op.nin, name
        elif any(p.kind is p.VAR_KEYWORD for p in real):  # the stub spells these out
            assert outline(declared)[: len(outline(real))] == outline(real), name
        else:
            assert outline(declared) == outline(real), name


def test_a_tensors_methods_have_the_parameters_of_their_ops():
    (methods,) = [node for node in stub("api/methods.pyi") if isinstance(node, ast.ClassDef)]
    for method in methods.body:
        names = [x.arg for x in [*method.args.args, *method.args.kwonlyargs]][1:]
        assert "TensorLike" in pydoc.render_doc(getattr(xrt.Tensor, method.name))
        assert names == list(inspect.signature(OPS[method.name]).parameters)[1 : len(names) + 1]


def test_editors_see_every_op():
    nodes = [node for name in ("ufuncs", "numpy_ops", "other_ops") for node in stub(f"api/{name}.pyi")]
    declared = {ast.unparse(node).removeprefix("def ").replace("(", " ").replace(":", " ").split()[0] for node in nodes}
    imported = re.findall(r"import \w+ as (\w+)", (PACKAGE / "__init__.py").read_text())
    assert set(xrt.ops.__all__) - declared - set(imported) == set()
    assert {name for name in xrt.ops.OPS if name.startswith("linalg.")} - set(OPS) == {
        f"linalg.{node.names[0].name}" for node in stub("api/linalg.pyi") if "numpy_ops" in getattr(node, "module", "")
    }


def test_help_on_the_native_methods_agrees_with_their_stub():
    (runtime,) = [node for node in stub("_native.pyi") if getattr(node, "name", "") == "Runtime"]
    methods = [node for node in runtime.body if node.name == "__call__" or not node.name.startswith("_")]
    assert len(methods) == 6
    for method in methods:
        assert getattr(xrt.Runtime, method.name).__doc__.endswith(ast.get_docstring(method))
    assert str(inspect.signature(xrt.Runtime.__call__)) == "(self, /, *arrays, out=None, **named)"
