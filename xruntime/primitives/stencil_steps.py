"""The native steps of convolution and pooling. Their input is (N, *spatial, C), and as a rule so is their result.

They take an epilogue, so a bias, a residual and an activation cost no pass of their own.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from xruntime import _native
from xruntime.graph.dtypes import FLOAT32, INT32
from xruntime.graph.sizes import Dim, key, keys, product
from xruntime.graph.value import Value
from xruntime.primitives import winograd
from xruntime.primitives.matmul import types_of, weights_label
from xruntime.primitives.stencil import WindowAxis
from xruntime.primitives.step import Cost, Epilogue, Label, RestOfEpilogue, RowWindow, Site, StepValue
from xruntime.primitives.views import stretch
from xruntime.program.layout import AxisOrder, Layout, long_axes
from xruntime.program.records import KERNEL_DTYPE, Access, LoopRecord, MatMulTypes, PostOps, Register

Item = TypeVar("Item")


class WindowAxisRecord(NamedTuple):
    size: Register
    pitch: Register
    kernel: Register
    stride: Register
    dilation: Register
    before: Register
    outputs: Register


class WindowsRecord(NamedTuple):
    dtype: _native.DType
    images: Register
    image_pitch: Register
    channels: Register  # of one group
    channel_pitch: Register
    axes: list[WindowAxisRecord]


class ConvolutionOptions(NamedTuple):
    windows: WindowsRecord
    epilogue: LoopRecord
    post_ops: PostOps | None
    rest: RestOfEpilogue | None
    types: MatMulTypes
    zero_points: int
    groups: int
    weight_bytes: int  # of all the program's packed matrices, if these weights are among them; else 0
    weight_strides: list[Register]
    near_point: float
    far_point: float


class StencilOptions(NamedTuple):
    windows: WindowsRecord
    epilogue: LoopRecord
    post_ops: PostOps | None
    rest: RestOfEpilogue | None
    kernel: str
    weight_pitch: Register
    rounds: int
    padding: float


class PlanarOptions(NamedTuple):
    windows: WindowsRecord
    epilogue: LoopRecord
    post_ops: None
    kernel: str
    groups: Register
    weight_strides: list[Register]
    padding: float


class _WindowStep(StepValue):
    __slots__ = ("axes", "channels")
    takes_epilogue = True

    def __init__(self, outputs: Dim, channels: Dim, axes: Sequence[WindowAxis], x: Value, *others: Value) -> None:
        """`channels` are those of the input that one window covers."""
        super().__init__((x.shape[0], *[axis.count for axis in axes], outputs), x.dtype, x, *others)
        self.axes, self.channels = tuple(axes), channels

    def sizes_used(self) -> Iterable[Dim]:
        return [*self.shape, *[dim for axis in self.axes for dim in axis]]

    def operand_order(self, position: int) -> AxisOrder | None:
        return tuple(long_axes(self.operands[position].shape))

    def _row_window(self, is_first: bool) -> RowWindow | None:
        """A ring of rows needs a pointer for each row, which the last axis and copied channels do not have."""
        rows, channels = self.axes[0], key(self.channels)
        takes_ring = len(self.axes) > 1 and isinstance(channels, int) and channels >= _native.FEWEST_CHANNELS
        return RowWindow(rows.reach, rows.stride, rows.before) if is_first or takes_ring else None

    def _windows(self, site: Site) -> WindowsRecord:
        x, register = site.operands[0], site.register
        spatial = zip(x.shape[1:-1], x.strides[1:-1], self.axes, strict=True)
        axes = [WindowAxisRecord(*map(register, (size, pitch, *axis))) for size, pitch, axis in spatial]
        sizes = map(register, (x.shape[0], x.strides[0], self.channels, x.strides[-1]))
        return WindowsRecord(KERNEL_DTYPE[self.operands[0].dtype], *sizes, axes)  # type: ignore[call-arg, arg-type]

    def _accesses(self, site: Site, epilogue: Epilogue, operands: list[Layout]) -> list[Access]:
        """The step follows its own operands' strides itself, so it takes only their addresses."""
        unused = [0] * self.ndim
        accesses = [site.access(layout, layout.strides if layout else unused) for layout in epilogue.layouts]
        return accesses + [site.access(layout, unused) for layout in operands]

    def _label(self, outputs: Dim) -> Label:
        x, counts = self.operands[0], [axis.count for axis in self.axes]
        kernel, pixels = (" x ".join(["{}"] * count) for count in (len(self.axes), self.ndim - 1))
        sizes = (*[axis.kernel for axis in self.axes], x.shape[-1], outputs, x.shape[0], *counts)
        return Label(f"{kernel} taps, {{}} to {{}} channels, {pixels} results", sizes)


class ConvolutionStep(_WindowStep):
    """The weights are (group, K, output channel), where K runs over the taps and then over a group's channels.

    Operands of 8 bits are followed by their zero points, which broadcast to the result.
    """

    __slots__ = ("may_transform",)
    name = "convolution"

    def __init__(
        self, x: Value, weights: Value, channels: Dim, axes: Sequence[WindowAxis], *zeros: Value, may_transform: bool
    ) -> None:
        super().__init__(weights.shape[0] * weights.shape[2], channels, axes, x, weights)
        if zeros:
            self.dtype, self.operands = INT32, (x, weights, *[stretch(zero, self.shape) for zero in zeros])
        self.may_transform = may_transform  # the direct sum into Winograd's

    def attributes(self) -> Hashable:
        return tuple(map(keys, self.axes)), self.may_transform

    def needs_adjacent(self, position: int) -> bool:
        return position == 0 and bool(self.channels >= _native.FEWEST_CHANNELS)

    def packed_operand(self, operands: list[Layout]) -> int | None:
        return 1 if operands[1].is_fixed_weight else None

    def row_window(self, operands: list[Layout], is_first: bool) -> RowWindow | None:
        """Winograd's bits depend on where its tiles fall."""
        is_direct = self.packed_operand(operands) is not None and not self._suits_winograd()
        return self._row_window(is_first) if is_direct else None

    def lower(self, site: Site) -> None:
        (x, weights, *zeros), epilogue = site.operands, site.epilogue()
        epilogue = epilogue._replace(layouts=[*epilogue.layouts, *zeros])
        types, weight_bytes = types_of(self), 0
        if self.packed_operand(site.operands) is None:
            accesses = self._accesses(site, epilogue, [x, weights])
        else:
            # First, since packing the weights themselves may drop their array.
            transformed = self._suits_winograd() and site.packed_from(weights, winograd.transformed, types, self.ndim)
            packed, types, weight_bytes = site.packed(weights, types, self.ndim, may_narrow=not transformed)
            accesses = [*self._accesses(site, epilogue, [x]), packed, *([transformed] if transformed else [])]
        groups, strides = int(weights.shape[0]), list(map(site.register, weights.strides))
        options = ConvolutionOptions(
            self._windows(site),
            epilogue.record,
            epilogue.post_ops_after(self.dtype),
            epilogue.rest,
            types,
            len(zeros),
            groups,
            weight_bytes,
            strides,
            *winograd.POINTS,
        )
        cost = Cost((*self.shape, weights.shape[1]), 0.015, 2)
        template, sizes = self._label(self.shape[-1])
        site.emit("convolution", self.shape, accesses, options, cost, Label(template + weights_label(types), sizes))

    def _suits_winograd(self) -> bool:
        is_plain = [(key(axis.kernel), axis.stride, axis.dilation) for axis in self.axes] == [(3, 1, 1)] * 2
        is_dense = key(self.operands[1].shape[0]) == 1
        may_transform = self.may_transform and self.dtype is FLOAT32 and is_plain and is_dense
        return may_transform and winograd.suits(key(self.channels), key(self.shape[-1]))


class StencilStep(_WindowStep):
    """Works on each channel by itself: a "max pool", a "sum pool", or "depthwise" with weights of (tap, channel).

    In groups of channels, the weights have all the taps for each of `rounds`. In round r, channel c adds to c ^ r.
    """

    __slots__ = ("kernel", "name", "padding", "rounds")

    def __init__(
        self, kernel: str, padding: float, axes: Sequence[WindowAxis], x: Value, *weights: Value, rounds: int = 1
    ) -> None:
        super().__init__(x.shape[-1], x.shape[-1], axes, x, *weights)
        self.kernel, self.padding, self.rounds = kernel, padding, rounds
        self.name = kernel if rounds == 1 else "small groups"

    def attributes(self) -> Hashable:
        return tuple(map(keys, self.axes)), self.kernel, self.rounds

    def needs_adjacent(self, position: int) -> bool:
        return True

    def row_window(self, operands: list[Layout], is_first: bool) -> RowWindow | None:
        return self._row_window(is_first)

    def lower(self, site: Site) -> None:
        epilogue, weights = site.epilogue(), site.operands[1:]
        pitch = site.register(weights[0].strides[0] if weights else 0)
        windows, padding = self._windows(site), float(self.padding)
        options = StencilOptions(
            windows, epilogue.record, epilogue.post_ops, epilogue.rest, self.kernel, pitch, self.rounds, padding
        )
        cost = Cost((*self.shape, self.rounds * product(axis.kernel for axis in self.axes)), 0.04, 1 + len(weights))
        site.emit(
            "stencil",
            self.shape,
            self._accesses(site, epilogue, site.operands),
            options,
            cost,
            self._label(self.shape[-1]),
        )


class PlanarStep(_WindowStep):
    """A "convolution", "max pool" or "sum pool" whose vectors run along the pixels, so that it takes any strides.

    The weights are (output channel, K), where K runs over a group's channels and then over the taps.
    """

    __slots__ = ("channels_last", "groups", "name", "padding")

    def __init__(
        self,
        name: str,
        padding: float,
        axes: Sequence[WindowAxis],
        x: Value,
        *weights: Value,
        channels: Dim = 1,
        groups: Dim,
        channels_last: bool,
    ) -> None:
        """Unless `channels_last`, the result is (N, C, *spatial)."""
        super().__init__(weights[0].shape[0] if weights else x.shape[-1], channels, axes, x, *weights)
        self.name, self.padding, self.groups, self.channels_last = f"planar {name}", padding, groups, channels_last
        if not channels_last:
            self.shape = self._channels_first(self.shape)

    def attributes(self) -> Hashable:
        return tuple(map(keys, self.axes)), self.name, key(self.groups), self.channels_last

    def operand_order(self, position: int) -> AxisOrder | None:
        return None

    def lower(self, site: Site) -> None:
        epilogue, weights, shape = site.epilogue(), site.operands[1:], self.shape
        if self.channels_last:
            shape, order = self._channels_first(shape), self._channels_first(range(self.ndim))
            epilogue = epilogue._replace(layouts=[layout and layout.along(order) for layout in epilogue.layouts])
        strides = list(map(site.register, weights[0].strides if weights else (0, 0)))
        groups, padding = site.register(self.groups), float(self.padding)
        options = PlanarOptions(self._windows(site), epilogue.record, None, self.name, groups, strides, padding)
        cost = Cost((*shape, self.channels * product(axis.kernel for axis in self.axes)), 0.03, 1 + len(weights))
        site.emit("planar", shape, self._accesses(site, epilogue, site.operands), options, cost, self._label(shape[1]))

    @staticmethod
    def _channels_first(per_axis: Sequence[Item]) -> tuple[Item, ...]:
        return (per_axis[0], per_axis[-1], *per_axis[1:-1])
