"""Each contestant turns a workload into `call(*arrays) -> ndarray`, as its own users would."""

import operator
import os
import re
import types

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np


def _numpy_namespace():
    def softmax(x, axis):
        e = np.exp(x - np.max(x, axis=axis, keepdims=True))
        return e / np.sum(e, axis=axis, keepdims=True)

    return types.SimpleNamespace(**{**vars(np), "softmax": softmax})


def numpy(w, threads):
    xp = _numpy_namespace()
    return lambda *a: np.ascontiguousarray(w.formula(xp, *a, *w.weights))


def xruntime(w, threads, backend=None):
    import xruntime as xrt

    xp = _numpy_namespace()
    xp.softmax = getattr(xrt, "softmax", xp.softmax)
    weights = [xrt.constant(weight) for weight in w.weights]  # as in the peers' model files
    return xrt.compile(lambda *a: w.formula(xp, *a, *weights), strict=True, threads=threads, backend=backend)


class Recorder:
    """A namespace that records a formula as (op, inputs, attributes) rows."""

    def __init__(self):
        self.rows = []

    def node(self, op, *args, **attrs):
        dtype = attrs.get("to") or next(a.dtype for a in args if isinstance(a, Node))
        args = [a if isinstance(a, Node) else self.leaf("const", np.asarray(a, dtype)) for a in args]
        self.rows.append((op, [a.id for a in args], attrs))
        return Node(self, len(self.rows) - 1, dtype)

    def leaf(self, op, value):
        self.rows.append((op, [], {"value": value}))
        return Node(self, len(self.rows) - 1, value.dtype if op == "const" else value[1])

    def __getattr__(self, op):
        return lambda *a, **k: self.node(op, *a, **k)

    def astype(self, x, to):
        return self.node("cast", x, to=to)

    def transpose(self, x, perm):
        return self.node("transpose", x, perm=perm)

    def reshape(self, x, shape):
        return self.node("reshape", x, shape=shape)


class Node:
    __array_ufunc__ = None

    def __init__(self, rec, id, dtype):
        self.rec, self.id, self.dtype = rec, id, dtype


for _name in ("add", "sub", "mul", "truediv", "matmul"):
    setattr(Node, f"__{_name}__", lambda s, o, n=_name: s.rec.node(n, s, o))
    setattr(Node, f"__r{_name}__", lambda s, o, n=_name: s.rec.node(n, o, s))


def record(w):
    rec = Recorder()
    w.formula(rec, *[rec.leaf("input", spec) for spec in w.inputs], *w.weights)
    return rec.rows


def to_onnx(w):
    from onnx import helper, numpy_helper

    names = {"truediv": "Div", "matmul": "MatMul", "maximum": "Max", "minimum": "Min", "mean": "ReduceMean"}
    rows, nodes, inputs, inits = record(w), [], [], []
    code = lambda dtype: helper.np_dtype_to_tensor_dtype(np.dtype(dtype))  # noqa: E731
    for i, (op, args, attrs) in enumerate(rows):
        out, ins, kw = f"v{i}", [f"v{a}" for a in args], {}
        if op == "input":
            inputs.append(helper.make_tensor_value_info(out, code(attrs["value"][1]), attrs["value"][0]))
            continue
        if op == "const":
            inits.append(numpy_helper.from_array(attrs["value"], out))
            continue
        if op == "maximum" and rows[args[1]][0] == "const" and rows[args[1]][2]["value"] == 0:
            op, ins = "relu", ins[:1]
        if op == "reshape":
            inits.append(numpy_helper.from_array(np.array(attrs["shape"], np.int64), out + "s"))
            ins.append(out + "s")
        if op in ("softmax", "transpose"):
            kw = attrs
        elif op in ("mean", "cast"):
            kw = {"axes": [attrs["axis"]]} if op == "mean" else {"to": code(attrs["to"])}
        nodes.append(helper.make_node(names.get(op, op.capitalize()), ins, [out], **kw))
    result = np.float64 if w.inputs[0][1] is np.float64 else np.float32
    graph = helper.make_graph(nodes, "g", inputs, [helper.make_tensor_value_info(out, code(result), None)], inits)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def onnxruntime(w, threads):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    session = ort.InferenceSession(to_onnx(w).SerializeToString(), options, providers=["CPUExecutionProvider"])
    names, outs = [i.name for i in session.get_inputs()], [session.get_outputs()[0].name]
    return lambda *a: session.run(outs, dict(zip(names, a, strict=False)))[0]


def openvino(w, threads):
    """In its favour, the result is its own buffer, which the next call overwrites."""
    import openvino as ov

    core = ov.Core()
    config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(core.read_model(to_onnx(w).SerializeToString()), "CPU", config).create_infer_request()
    return lambda *a: request.infer(a, share_inputs=True, share_outputs=True)[0]


def torch_compile(w, threads):
    import torch

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    xp = types.SimpleNamespace(
        maximum=torch.clamp_min,
        minimum=torch.clamp_max,
        abs=torch.abs,
        tanh=torch.tanh,
        sin=torch.sin,
        cos=torch.cos,
        sqrt=torch.sqrt,
        exp=torch.exp,
        log=torch.log,
        mean=torch.mean,
        softmax=torch.softmax,
        transpose=torch.permute,
        reshape=torch.reshape,
        astype=lambda x, _: x.float(),
    )
    weights = [torch.from_numpy(x) for x in w.weights]
    torch._dynamo.reset()
    compiled = torch.compile(lambda *a: w.formula(xp, *a, *weights).contiguous(), dynamic=True)
    return lambda *a: compiled(*map(torch.from_numpy, a)).numpy()


def jax(w, threads):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", w.inputs[0][1] is np.float64)
    xp = types.SimpleNamespace(**{**vars(jnp), "softmax": jax.nn.softmax})
    compiled = jax.jit(lambda *a: w.formula(xp, *a, *w.weights))
    return lambda *a: np.asarray(compiled(*a))


def _elementwise_source(w, spell):
    """A purely elementwise formula as (input names, assignments); KeyError for any other."""
    infix = {"add": "+", "sub": "-", "mul": "*", "truediv": "/"}
    names, steps, constants = [], [], {}
    for i, (op, args, attrs) in enumerate(record(w)):
        ins = [f"v{a}" for a in args]
        if op == "input":
            names.append(f"v{i}")
        elif op == "const":
            constants[f"v{i}"] = attrs["value"][()]
        else:
            steps.append(
                (f"v{i}", f"({ins[0]} {infix[op]} {ins[1]})" if op in infix else f"{spell[op]}({', '.join(ins)})")
            )
    return names, constants, steps


UFUNCS = ("maximum", "minimum", "abs", "tanh", "sin", "cos", "sqrt", "exp", "log")


def numexpr(w, threads):
    import numexpr as ne

    ne.set_num_threads(threads)
    names, constants, steps = _elementwise_source(w, {u: u for u in UFUNCS})
    inlined = {}
    for name, text in steps:
        inlined[name] = re.sub(r"v\d+", lambda m: inlined.get(m[0], m[0]), text)
    kinds = {np.float32: float, np.float64: np.float64}
    signature = [(n, kinds[w.inputs[0][1]]) for n in names + list(constants)]
    program, tail = ne.NumExpr(inlined[name], signature), [np.asarray(c) for c in constants.values()]
    dtype = w.inputs[0][1]
    return lambda *a: program(*a, *tail, ex_uses_vml=False).astype(dtype, copy=False)


def numba(w, threads):
    """A hand-written loop over rows, the form that Numba's users reach for when speed matters."""
    import numba as nb

    nb.set_num_threads(threads)
    spell = {u: f"np.{u}" for u in UFUNCS} | {"maximum": "max", "minimum": "min"}
    names, constants, steps = _elementwise_source(w, spell)
    two_d = len(w.inputs[0][0]) == 2

    def index(shape):  # the first input has the result's shape; the others broadcast to it
        return str(
            [0 if d == 1 else k for d, k in zip(shape, "ij"[two_d and len(shape) == 1 :], strict=False)]
        ).replace("'", "")

    body = [f"{n} = x{n}{index(spec[0])}" for n, spec in zip(names, w.inputs, strict=False)] + [
        f"{n} = {t}" for n, t in steps
    ]
    body.append(f"out{index(w.inputs[0][0])} = {steps[-1][0]}")
    loops = ["for i in nb.prange(out.shape[0]):"] + ["for j in range(out.shape[1]):"] * two_d
    lines = [" " * (k + 1) + text for k, text in enumerate(loops)] + [" " * 4 + text for text in body]
    scope = {"np": np, "nb": nb, **constants}
    exec(f"def f(out, {', '.join('x' + n for n in names)}):\n" + "\n".join(lines), scope)
    kernel = nb.njit(scope["f"], parallel=threads > 1)

    def call(*a):
        out = np.empty_like(a[0])  # NumPy's allocator asks for huge pages; Numba's does not
        kernel(out, *a)
        return out

    return call


def xnnpack(w, threads):
    """XNNPACK as Python users reach it: a LiteRT model, resized on every call."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as s
    from ai_edge_litert.interpreter import Interpreter

    builtin = s.BuiltinOperator
    codes = {
        "add": builtin.ADD,
        "sub": builtin.SUB,
        "mul": builtin.MUL,
        "truediv": builtin.DIV,
        "maximum": builtin.MAXIMUM,
        "minimum": builtin.MINIMUM,
        "exp": builtin.EXP,
        "log": builtin.LOG,
        "abs": builtin.ABS,
        "tanh": builtin.TANH,
        "sqrt": builtin.SQRT,
        "mean": builtin.MEAN,
        "softmax": builtin.SOFTMAX,
        "cast": builtin.CAST,
        "transpose": builtin.TRANSPOSE,
        "reshape": builtin.RESHAPE,
        "matmul": builtin.FULLY_CONNECTED,
    }
    kinds = {"float32": s.TensorType.FLOAT32, "uint8": s.TensorType.UINT8, "int32": s.TensorType.INT32}
    model, graph = s.ModelT(), s.SubGraphT()
    model.version, model.subgraphs, model.buffers, model.operatorCodes = 3, [graph], [s.BufferT()], []
    graph.tensors, graph.operators, graph.inputs = [], [], []

    def tensor(example, signature=None, constant=False):
        t = s.TensorT()
        t.shape, t.type, t.name, t.shapeSignature = (
            list(example.shape),
            kinds[example.dtype.name],
            f"t{len(graph.tensors)}",
            signature,
        )
        if constant:
            model.buffers.append(s.BufferT(np.frombuffer(example.tobytes(), np.uint8)))
            t.buffer = len(model.buffers) - 1
        graph.tensors.append(t)
        return len(graph.tensors) - 1

    xp, examples, ids, firsts = _numpy_namespace(), [], [], iter(w.stream("small")[0])
    for op, args, attrs in record(w):
        if op in ("input", "const"):
            value = next(firsts) if op == "input" else attrs["value"]
            signature = [-1 if d == "n" else d for d in attrs["value"][0]] if op == "input" else None
            ids.append(tensor(value, signature, op == "const"))
            graph.inputs += [ids[-1]] * (op == "input")
            examples.append(value)
            continue
        values, node = [examples[a] for a in args], s.OperatorT()
        node.inputs = [ids[a] for a in args]
        if op in ("cast", "transpose", "reshape"):
            extra = next(iter(attrs.values()))
            value = {"cast": np.astype, "transpose": np.transpose, "reshape": np.reshape}[op](values[0], extra)
            if op != "cast":
                node.inputs.append(tensor(np.array(extra, np.int32), constant=True))
        else:
            value = (getattr(xp, op, None) or getattr(operator, op))(*values, **attrs)
        if op == "mean":
            node.inputs.append(tensor(np.array([attrs["axis"] % value.ndim], np.int32), constant=True))
            node.builtinOptionsType, node.builtinOptions = s.BuiltinOptions.ReducerOptions, s.ReducerOptionsT(True)
        elif op == "softmax":
            node.builtinOptionsType, node.builtinOptions = s.BuiltinOptions.SoftmaxOptions, s.SoftmaxOptionsT(1.0)
        elif op == "matmul":
            node.inputs[1:] = [tensor(np.ascontiguousarray(values[1].T), constant=True), -1]
            node.builtinOptionsType, node.builtinOptions = (
                s.BuiltinOptions.FullyConnectedOptions,
                s.FullyConnectedOptionsT(),
            )
        model.operatorCodes.append(s.OperatorCodeT(deprecatedBuiltinCode=min(codes[op], 127), builtinCode=codes[op]))
        node.opcodeIndex = len(model.operatorCodes) - 1
        ids.append(tensor(value))
        examples.append(value)
        node.outputs = [ids[-1]]
        graph.operators.append(node)
    graph.outputs = [ids[-1]]
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), b"TFL3")
    it = Interpreter(
        model_content=bytes(builder.Output()), num_threads=threads, experimental_default_delegate_latest_features=True
    )

    def call(*a):
        for i, x in zip(graph.inputs, a, strict=False):
            it.resize_tensor_input(i, x.shape)
        it.allocate_tensors()
        for i, x in zip(graph.inputs, a, strict=False):
            it.set_tensor(i, x)
        it.invoke()
        return it.get_tensor(ids[-1])

    return call


PEERS = {f.__name__: f for f in (numpy, numexpr, numba, xnnpack, onnxruntime, openvino, torch_compile, jax)}
CONTESTANTS = PEERS | {"xruntime": xruntime}
