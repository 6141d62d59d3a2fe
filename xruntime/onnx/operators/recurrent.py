"""RNN, GRU and LSTM. One product takes the inputs of all steps, and a recurrence does only what needs the state."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from xruntime import ops
from xruntime.errors import DomainError, DTypeError
from xruntime.graph.dtypes import FLOATS, NDArray
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.onnx.operators import activations as plain
from xruntime.onnx.operators.float16 import computes
from xruntime.onnx.operators.table import Rule, Texts, operator, with_attributes_of
from xruntime.primitives.checks import refuse
from xruntime.primitives.maps import cast
from xruntime.primitives.recurrence import Recurrence, Times

Activation = Callable[[Value], Value]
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
    """`step(activations, clip, times, state, inputs)` gives one unit's next state.

    The inputs are their part of each gate, and then any late bias or peepholes.
    """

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
    functions: list[Activation], clip: float | None, times: Times, state: list[Value], inputs: list[Value]
) -> list[Value]:
    return [functions[0](_clipped(times(state[0], 0) + inputs[0], clip))]


def _gru_step(
    functions: list[Activation], clip: float | None, times: Times, state: list[Value], inputs: list[Value]
) -> list[Value]:
    """With a late bias, the reset gate applies after the product."""
    (h,), (f, g), bias = state, functions, inputs[3:]
    update, reset = (f(_clipped(times(h, gate) + inputs[gate], clip)) for gate in range(2))
    recurrent = reset * (times(h, 2) + bias[0]) if bias else times(reset * h, 2)
    return [(1 - update) * g(_clipped(recurrent + inputs[2], clip)) + update * h]


def _lstm_step(
    is_coupled: bool,
    functions: list[Activation],
    clip: float | None,
    times: Times,
    state: list[Value],
    inputs: list[Value],
) -> list[Value]:
    (h, c), (f, g, last), peepholes = state, functions, inputs[4:]
    parts = [times(h, number) + inputs[number] for number in range(4)]

    def gate(number: int, cell: Value) -> Value:
        return f(_clipped(parts[number] + peepholes[number] * cell if peepholes else parts[number], clip))

    admits = gate(0, c)
    c = (1 - admits if is_coupled else gate(2, c)) * c + admits * g(_clipped(parts[3], clip))
    return [gate(1, c) * last(c), c]


def _pass(
    step: Callable[..., list[Value]], has_lengths: bool, times: Times, state: list[Value], inputs: list[Value]
) -> list[Value]:
    """The next state, and the output. A sequence that has ended, or not yet begun, keeps its state."""
    following = step(times, state, inputs[: len(inputs) - has_lengths])
    if not has_lengths:
        return [*following, following[0]]
    kept = [ops.where(inputs[-1], new, old) for new, old in zip(following, state, strict=True)]
    return [*kept, ops.where(inputs[-1], following[0], 0)]


def _cell_inputs(cell: _Cell, x: Value, w: Value, bias: Value | None, peepholes: Value | None) -> list[Value]:
    """Each broadcasts to (steps, directions, batch, size)."""
    (steps, batch, width), count, size = x.shape, w.shape[0], w.shape[1] // cell.gates
    gates, fixed = x @ ops.transpose(ops.reshape(w, (count * cell.gates * size, width))), []
    if cell.late_bias:
        fixed.append(ops.zeros((count, size), x.dtype) if bias is None else bias[:, (2 * cell.gates - 1) * size :])
    if bias is not None:
        own, recurrent = ops.split(bias, 2, 1)
        if cell.late_bias:
            recurrent = ops.setitem(recurrent, (slice(None), slice((cell.gates - 1) * size, None)), 0)
        gates = gates + ops.ravel(own + recurrent)
    if peepholes is not None:
        fixed += ops.split(peepholes, 3, 1)
    gates = ops.transpose(ops.reshape(gates, (steps, batch, count, cell.gates, size)), (3, 0, 2, 1, 4))
    return [*[gates[gate] for gate in range(cell.gates)], *[weight[:, None] for weight in fixed]]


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
    alike = [operand.dtype is x.dtype for operand in (w, r, bias, peepholes, *firsts) if operand is not None]
    require(x.dtype in FLOATS and all(alike), "X, the weights and the states must have one float dtype", DTypeError)
    inputs = _cell_inputs(cell, x, w, bias, peepholes)
    if lengths is not None:
        refuse((lengths < 0) | (lengths > steps), DomainError, "a sequence's length is negative or beyond the input")
        inputs.append((ops.arange(steps)[:, None] < lengths)[:, None, :, None])
    cell_steps = [functools.partial(cell.step, functions[way * each :][:each], clip) for way in range(count)]
    cells = [functools.partial(_pass, step, lengths is not None) for step in cell_steps]
    y, *lasts = Recurrence(
        list(zip(cells, ways, strict=True)), cell.gates, ops.swapaxes(r, 1, 2), firsts, inputs
    ).results
    if lengths is not None:
        lasts = [ops.where(lengths[:, None] > 0, last, 0) for last in lasts]
    return [ops.moveaxis(y, 2, 0) if layout else y, *[ops.swapaxes(last, 0, layout) for last in lasts]]


def _check_shapes(*expected: tuple[str, Value | None, tuple[Any, ...]]) -> None:
    for name, x, shape in expected:
        if x is not None:
            message = f"{name} has shape {x.shape}, but {shape} is needed"
            require(x.ndim == len(shape), message)
            for found, wanted in zip(x.shape, shape, strict=True):
                require(found == wanted, message)


def _recurrent(name: str, since: int = 7) -> Callable[[Rule], Rule]:
    """Registers an operator whose `**options` are the attributes of `_layer`."""

    register = operator(name, since, computes(0, 0, 0), direction=_DIRECTIONS, layout=(0, 1), activations=ACTIVATIONS)
    return lambda rule: register(with_attributes_of(_layer)(rule))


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
