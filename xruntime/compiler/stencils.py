"""Turns each convolution and pooling into the steps that suit it.

Most kernels take channels last, so each step stands between two transposes. Those are only views: the elementwise ops
between two layers inherit the order, and nothing is moved. This pass runs before folding, which then rearranges
constant weights once.
"""

from __future__ import annotations

import numpy as np

from xruntime._native import FEWEST_CHANNELS
from xruntime.compiler.patterns.windows import find_sliding
from xruntime.compiler.rewriting import copy_of, rewrite
from xruntime.graph.dtypes import FLOATS
from xruntime.graph.sizes import key, keys, product
from xruntime.graph.value import Constant, Input, Value, in_order, inheriting_origin
from xruntime.graph.weight import Weight
from xruntime.primitives.convolution import Conv, has_small_groups
from xruntime.primitives.maps import Map, elementwise
from xruntime.primitives.matmul import MatMul
from xruntime.primitives.movement import Gather
from xruntime.primitives.narrow_matmul import IntegerMatMul
from xruntime.primitives.pooling import Pool
from xruntime.primitives.reductions import Reduce
from xruntime.primitives.stencil import Stencil, WindowAxis, channels_to_end, channels_to_front, padded_windows
from xruntime.primitives.stencil_steps import ConvolutionStep, PlanarStep, StencilStep
from xruntime.primitives.views import Reshape, Slice, Windows, permute, stretch, with_shape

_LONGEST_PLANAR_STRIDE = 4  # the copier has vector code up to this
_WIDE_KERNEL = 32
_OUTPUTS_FOR_A_TRANSPOSE = 48  # with a stride, the matmul's kernel then gains more than that costs
_TAPS_FOR_A_PASS = 12  # take as long as one more pass over memory


def choose_stencil_steps(roots: list[Value], fuse: bool) -> list[Value]:
    def replace(value: Value) -> Value:
        if not isinstance(value, (Conv, Pool, Reduce, MatMul) if finds_windows else (Conv, Pool)):
            return value
        with inheriting_origin(value):
            if isinstance(value, (Conv, Pool)):
                return _steps_for(value, fuse, value is stencils[-1])
            found = find_sliding(value)
            return value if found is None else found.as_result(_steps_for(found.stencil, fuse, True), value.shape)

    order = in_order(roots)
    finds_windows = fuse and any(isinstance(value, Windows) for value in order)
    stencils = [value for value in order if isinstance(value, Stencil)]
    return rewrite(roots, replace, order) if stencils or finds_windows else roots


def _steps_for(stencil: Conv | Pool, fuse: bool, is_last: bool) -> Value:
    """The last layer has no later one that would want its channels last."""
    if isinstance(stencil, Pool):
        return _pool(stencil)
    x, weight, *zeros = stencil.operands
    if zeros:
        return _convolution(stencil, fuse)
    outputs, channels, groups = *weight.shape[:2], stencil.groups
    is_depthwise, lies_first = channels == 1 and (groups > 1 or outputs == 1), _lies_channels_first(x)
    in_small_groups, is_alone = has_small_groups(weight.shape, groups), lies_first and is_last
    if is_depthwise:
        is_planar = lies_first or outputs < FEWEST_CHANNELS
    elif channels >= FEWEST_CHANNELS:
        is_planar = False
    elif is_alone:
        is_planar = stencil.axes[-1].stride == 1 or outputs < _OUTPUTS_FOR_A_TRANSPOSE * groups
    else:
        is_planar = not in_small_groups and outputs < FEWEST_CHANNELS * groups
    if is_planar and _has_long_rows(stencil):
        return _planar_convolution(stencil, not is_alone and bool(outputs >= FEWEST_CHANNELS))
    if in_small_groups:
        return _in_small_groups(stencil)
    return _depthwise(stencil) if is_depthwise else _convolution(stencil, fuse)


def _lies_channels_first(x: Value) -> bool:
    """Whether it comes from an input, or from a step that leaves its channels first, with no transpose on the way."""
    while isinstance(x, (Map, Slice, Reshape)):
        x = max(x.operands, key=lambda operand: not getattr(operand, "repeats", False))
    return isinstance(x, (Input, PlanarStep))


def _has_long_rows(stencil: Stencil) -> bool:
    """Whether vectors are better filled with results along a row than with the taps of one result."""
    width = stencil.axes[-1]
    has_results = (width.kernel < _WIDE_KERNEL) | (width.count >= _WIDE_KERNEL)  # one guard, not two
    return width.stride <= _LONGEST_PLANAR_STRIDE and bool(has_results)


def _convolution(conv: Conv, fuse: bool) -> Value:
    x, weight, *zeros = conv.operands
    zeros = list(map(channels_to_end, zeros))
    outputs, channels, *kernel = weight.shape
    groups, taps, x = conv.groups, product(kernel), channels_to_end(x)
    by_group = with_shape(channels_to_end(weight), (groups, outputs // groups, *kernel, channels))
    matrices = permute(by_group, [0, *range(2, by_group.ndim), 1])
    matrices = with_shape(matrices, (groups, taps * channels, outputs // groups))
    steps = [(axis.kernel, axis.stride, axis.before, axis.count) for axis in conv.axes]
    if groups == 1 and list(map(keys, steps)) == [keys((1, 1, 0, size)) for size in x.shape[1:-1]]:
        b = stretch(matrices, (*x.shape[:-2], channels, outputs))
        return channels_to_front(IntegerMatMul(x, b, *zeros) if zeros else MatMul(x, b))
    return channels_to_front(ConvolutionStep(x, matrices, channels, conv.axes, *zeros, may_transform=fuse))


def _planar_convolution(conv: Conv, channels_last: bool) -> Value:
    x, weight = conv.operands
    outputs, channels = weight.shape[:2]
    rows = with_shape(weight, (outputs, product(weight.shape[1:])))
    options = {"channels": channels, "groups": conv.groups}
    step = PlanarStep("convolution", 0, conv.axes, channels_to_end(x), rows, **options, channels_last=channels_last)
    return channels_to_front(step) if channels_last else step


def _depthwise(conv: Conv) -> Value:
    x, weight = conv.operands
    (batch, inputs, *sizes), outputs = x.shape, weight.shape[0]
    x = channels_to_end(x)
    if outputs != inputs:  # each input channel serves several outputs, and is repeated for them
        repeated = stretch(with_shape(x, (*x.shape, 1)), (*x.shape, outputs // conv.groups))
        x = with_shape(repeated, (batch, *sizes, outputs))
    if outputs < FEWEST_CHANNELS:
        return _along_taps(conv, channels_to_front(x), "sum", 0, weight)
    by_tap = permute(with_shape(weight, (outputs, product(weight.shape[2:]))), [1, 0])
    return channels_to_front(StencilStep("depthwise", 0, conv.axes, x, copy_of(by_tap)))


def _in_small_groups(conv: Conv) -> Value:
    x, weight = conv.operands
    outputs, size, taps = weight.shape[0], int(weight.shape[1]), product(weight.shape[2:])
    shape = (size, taps, conv.groups, size)  # the round, the tap, the group and its input channel
    by_output = permute(with_shape(weight, (conv.groups, size, 1, size, taps)), [1, 2, 4, 0, 3])
    partners = Constant(Weight(np.arange(size).reshape(size, 1, 1, 1) ^ np.arange(size)))
    by_round = Gather(stretch(by_output, (size, *shape)), stretch(partners, shape), 0)
    rows = with_shape(by_round, (size * taps, outputs))
    return channels_to_front(StencilStep("depthwise", 0, conv.axes, channels_to_end(x), rows, rounds=size))


def _gains_from_passes(pool: Pool) -> bool:
    """Whether its windows overlap so much that a pool along each axis in turn is less work."""
    if sum(key(axis.kernel) != 1 for axis in pool.axes) < 2 or any(axis.stride > 1 for axis in pool.axes):
        return False
    kernel = [axis.kernel for axis in pool.axes]
    return bool(product(kernel) > sum(kernel) + _TAPS_FOR_A_PASS * (len(kernel) - 1))


def _pool(pool: Pool) -> Value:
    (x,) = pool.operands
    name, channels = f"{pool.combine} pool", x.shape[1]
    if x.dtype in FLOATS and _gains_from_passes(pool):
        for index, axis in enumerate(pool.axes):
            alone = [axis if k == index else WindowAxis(1, 1, 1, 0, size) for k, size in enumerate(x.shape[2:])]
            x = _pool(Pool(pool.combine, x, alone))
        return x
    if x.dtype in FLOATS and not _lies_channels_first(x) and channels >= FEWEST_CHANNELS:
        return channels_to_front(StencilStep(name, pool.identity, pool.axes, channels_to_end(x)))
    if x.dtype in FLOATS and _has_long_rows(pool):
        return PlanarStep(name, pool.identity, pool.axes, channels_to_end(x), groups=channels, channels_last=False)
    return _along_taps(pool, x, pool.combine, pool.identity)


def _along_taps(stencil: Stencil, x: Value, combine: str, padding: float, weight: Value | None = None) -> Value:
    """Each channel is an image of its own, and a fused loop reduces its windows."""
    batch, channels, *counts = stencil.shape
    kernel = [axis.kernel for axis in stencil.axes]
    planes = with_shape(x, (batch * channels, 1, *x.shape[2:]))
    windows = with_shape(padded_windows(planes, stencil.axes, padding), (batch, channels, *counts, *kernel))
    if weight is not None:
        windows = elementwise("multiply", windows, with_shape(weight, (channels, *[1] * len(counts), *kernel)))
    return with_shape(Reduce(combine, windows, range(stencil.ndim, windows.ndim)), stencil.shape)
