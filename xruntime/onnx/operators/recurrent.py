"""RNN, GRU and LSTM. One product takes the inputs of all steps, and a loop does only what needs the state."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xruntime import ops
from xruntime.errors import DomainError
from xruntime.graph.dtypes import NDArray
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.onnx.operators import activations as plain
from xruntime.onnx.operators.float16 import computes
from xruntime.onnx.operators.table import Rule, operator
from xruntime.primitives.checks import refuse
from xruntime.primitives.control import scan_values
from xruntime.primitives.maps import cast

Activation = Callable[[Value], Value]
Texts = Sequence[str]
_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}  # whether each goes backwards
# Each function by its name in lower case, and the defaults of its alpha and beta, if it has them.
ACTIVATIONS: dict[str, tuple[Callable[..., Value], tuple[float, ...]]] = {
    "relu": (ops.relu, ()),
    "tanh": (ops.tanh, ()),
    "sigmoid": (ops.sigmoid, ()),
    "softsign": (plain.softsign, ()),
    "softplus": (plain.softplus, ()),
    "leakyrelu": (plain.leaky_relu, (0.01,)),
    "thresholdedrelu": (plain.thresholded_relu, (1.0,)),
    "elu": (plain.elu, (1.0,)),
    "hardsigmoid": (plain.hard_sigmoid, (0.2, 0.5)),
    "affine": (lambda x, alpha, beta: x * alpha + beta, (1.0, 0.0)),
    "scaledtanh": (lambda x, alpha, beta: ops.tanh(x * beta) * alpha, (1.0, 1.0)),
}


class _Cell(NamedTuple):
    """`step(activations, clip, state, gates, *weights)` gives the next state. `gates` is the inputs' part of them."""

    step: Callable[..., list[Value]]
    gates: int
    activations: Texts
    late_bias: bool = False  # whether the step itself adds the last gate's recurrent bias


def _activations(names: Texts, alphas: NDArray | None, betas: NDArray | None) -> list[Activation]:
    given = {
        "alpha": iter(() if alphas is None else alphas.tolist()),
        "beta": iter(() if betas is None else betas.tolist()),
    }
    return [
        functools.partial(
            function, **{key: next(rest, d) for (key, rest), d in zip(given.items(), defaults, strict=False)}
        )
        for function, defaults in [ACTIVATIONS[name.lower()] for name in names]
    ]


def _clipped(x: Value, clip: float | None) -> Value:
    return x if clip is None else ops.clip(x, -clip, clip)


def _rnn_step(
    functions: list[Activation], clip: float | None, state: list[Value], gates: Value, r: Value
) -> list[Value]:
    return [functions[0](_clipped(state[0] @ r + gates, clip))]


def _gru_step(
    functions: list[Activation],
    clip: float | None,
    state: list[Value],
    gates: Value,
    r: Value,
    bias: Value | None = None,
) -> list[Value]:
    """With a bias, the reset gate applies after the product."""
    (h,), (f, g), both = state, functions, 2 * state[0].shape[1]
    product = h @ (r[:, :both] if bias is None else r)
    update, reset = ops.split(f(_clipped(product[:, :both] + gates[:, :both], clip)), 2, 1)
    recurrent = (reset * h) @ r[:, both:] if bias is None else reset * (product[:, both:] + bias)
    return [(1 - update) * g(_clipped(recurrent + gates[:, both:], clip)) + update * h]


def _lstm_step(
    is_coupled: bool,
    functions: list[Activation],
    clip: float | None,
    state: list[Value],
    gates: Value,
    r: Value,
    peepholes: Value | None = None,
) -> list[Value]:
    (h, c), (f, g, last) = state, functions
    parts = ops.split(h @ r + gates, 4, 1)

    def gate(number: int, cell: Value) -> Value:
        return f(_clipped(parts[number] if peepholes is None else parts[number] + peepholes[number] * cell, clip))

    admits = gate(0, c)
    c = (1 - admits if is_coupled else gate(2, c)) * c + admits * g(_clipped(parts[3], clip))
    return [gate(1, c) * last(c), c]


def _pass(step: Callable[..., list[Value]], state: list[Value], rows: list[Value], weights: list[Value]) -> list[Value]:
    """The next state, and the output. A sequence that has ended, or not yet begun, keeps its state."""
    following = step(state, rows[0], *weights)
    if len(rows) == 1:
        return [*following, following[0]]
    kept = [ops.where(rows[1], new, old) for new, old in zip(following, state, strict=True)]
    return [*kept, ops.where(rows[1], following[0], 0)]


def _layer(
    cell: _Cell,
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None,
    lengths: Value | None,
    initial: list[Value | None],
    peepholes: Value | None,
    *,
    hidden_size: int | None = None,
    direction: str = "forward",
    layout: int = 0,
    clip: float | None = None,
    activations: Texts | None = None,
    activation_alpha: NDArray | None = None,
    activation_beta: NDArray | None = None,
) -> list[Value]:
    require(x.ndim == 3 and r.ndim == 3, "X and R must have rank 3")
    x = ops.swapaxes(x, 0, layout)
    (steps, batch, width), ways = x.shape, _DIRECTIONS[direction]
    count, size, each = len(ways), r.shape[2] if hidden_size is None else hidden_size, len(cell.activations)
    firsts = [ops.zeros((count, batch, size), x.dtype) if h is None else ops.swapaxes(h, 0, layout) for h in initial]
    _check_shapes(
        ("W", w, (count, cell.gates * size, width)),
        ("R", r, (count, cell.gates * size, size)),
        ("B", bias, (count, 2 * cell.gates * size)),
        ("P", peepholes, (count, 3 * size)),
        ("sequence_lens", lengths, (batch,)),
        *[("an initial state", first, (count, batch, size)) for first in firsts],
    )
    functions = _activations(activations or [*cell.activations] * count, activation_alpha, activation_beta)
    require(len(functions) >= each * count, f"it needs {each * count} activations")
    masks = []
    if lengths is not None:
        refuse((lengths < 0) | (lengths > steps), DomainError, "a sequence's length is negative or beyond the input")
        masks = [(ops.arange(steps)[:, None] < lengths)[:, :, None]]
    outputs, lasts = [], []
    for way, is_backward in enumerate(ways):
        in_turn = slice(None, None, -1 if is_backward else 1)
        gates, weights = x[in_turn] @ ops.transpose(w[way]), [ops.transpose(r[way])]
        if cell.late_bias:
            weights.append(ops.zeros(size, x.dtype) if bias is None else bias[way, -size:])
        if bias is not None:
            own, recurrent = ops.split(bias[way], 2)
            gates = gates + (own + (ops.setitem(recurrent, slice(-size, None), 0) if cell.late_bias else recurrent))
        if peepholes is not None:
            weights.append(ops.reshape(peepholes[way], (3, size)))
        step = functools.partial(_pass, functools.partial(cell.step, functions[way * each :][:each], clip))
        *last, y = scan_values(step, [h[way] for h in firsts], [gates, *[mask[in_turn] for mask in masks]], weights)
        _check_shapes(("Y", y, (steps, batch, size)), *[("a state", h, (batch, size)) for h in last])
        outputs.append(y[in_turn])
        lasts.append(last if lengths is None else [ops.where(lengths[:, None] > 0, h, 0) for h in last])
    y = ops.stack(outputs, 1)
    return [ops.moveaxis(y, 2, 0) if layout else y, *[ops.stack(parts, layout) for parts in zip(*lasts, strict=True)]]


def _check_shapes(*expected: tuple[str, Value | None, tuple[Any, ...]]) -> None:
    for name, x, shape in expected:
        if x is not None:
            message = f"{name} has shape {x.shape}, but {shape} is needed"
            require(x.ndim == len(shape), message)
            for found, wanted in zip(x.shape, shape, strict=True):
                require(found == wanted, message)


def _recurrent(name: str, since: int = 7) -> Callable[[Rule], Rule]:
    """Registers an operator whose `**options` are the attributes of `_layer`."""

    def register(rule: Rule) -> Rule:
        own = [p for p in inspect.signature(rule).parameters.values() if p.kind is not p.VAR_KEYWORD]
        shared = [p for p in inspect.signature(_layer).parameters.values() if p.kind is p.KEYWORD_ONLY]
        vars(rule)["__signature__"] = inspect.Signature(own + shared)
        return operator(name, since, computes(0, 0, 0), direction=_DIRECTIONS, layout=(0, 1), activations=ACTIVATIONS)(
            rule
        )

    return register


@_recurrent("RNN")
def rnn(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    h: Value | None = None,
    **options: Any,
) -> list[Value]:
    return _layer(_Cell(_rnn_step, 1, ["Tanh"]), x, w, r, bias, lengths, [h], None, **options)


@_recurrent("GRU")
def gru(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    h: Value | None = None,
    *,
    linear_before_reset: int = 0,
    **options: Any,
) -> list[Value]:
    cell = _Cell(_gru_step, 3, ["Sigmoid", "Tanh"], bool(linear_before_reset))
    return _layer(cell, x, w, r, bias, lengths, [h], None, **options)


@_recurrent("LSTM")
def lstm(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    h: Value | None = None,
    c: Value | None = None,
    peepholes: Value | None = None,
    *,
    input_forget: int = 0,
    **options: Any,
) -> list[Value]:
    cell = _Cell(functools.partial(_lstm_step, bool(input_forget)), 4, ["Sigmoid", "Tanh", "Tanh"])
    return _layer(cell, x, w, r, bias, lengths, [h, c], peepholes, **options)


@_recurrent("com.microsoft.DynamicQuantizeLSTM", 0)
def quantized_lstm(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None,
    lengths: Value | None,
    h: Value | None,
    c: Value | None,
    peepholes: Value | None,
    w_scale: Value,
    w_zero_point: Value,
    r_scale: Value,
    r_zero_point: Value,
    *,
    input_forget: int = 0,
    **options: Any,
) -> list[Value]:
    """Only the weights are quantised here. ONNX Runtime also rounds the input, and the state at each step."""
    w, r = _dequantized(w, w_scale, w_zero_point), _dequantized(r, r_scale, r_zero_point)
    return lstm(x, w, r, bias, lengths, h, c, peepholes, input_forget=input_forget, **options)


def _dequantized(weight: Value, scale: Value, zero_point: Value) -> Value:
    """It has a scale for each direction, or for each of their columns, and is transposed."""
    require(weight.ndim == 3, "W and R must have rank 3")
    scale, zero_point = (ops.reshape(x, (weight.shape[0], 1, -1)) for x in (scale, zero_point))
    return ops.swapaxes((cast(weight, scale.dtype) - cast(zero_point, scale.dtype)) * scale, 1, 2)
