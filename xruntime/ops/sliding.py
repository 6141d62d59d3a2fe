"""How the windows of a convolution or a pool slide: their options, and the sizes that follow from them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xruntime.errors import DomainError, ShapeError
from xruntime.graph.sizes import Dim, Shape, assume, maximum, minimum, require
from xruntime.graph.value import Value
from xruntime.ops.arguments import as_dims
from xruntime.ops.layout import with_rank, without_axes
from xruntime.primitives.stencil import WindowAxis, channels_to_end, channels_to_front

# With `ceil_mode`, a kernel of thousands is a way to write a global pool, so a longer one is cut to the image.
_SHORT_KERNEL = 8


class Slide(NamedTuple):
    """A window's options along one spatial axis."""

    kernel: Dim
    stride: int
    dilation: int
    before: Dim = 0
    after: Dim = 0

    @property
    def reach(self) -> Dim:
        reach: Dim = (self.kernel - 1) * self.dilation + 1
        return reach

    def padded_by(self, total: Dim, odd_at_start: bool = False) -> Slide:
        total = maximum(total, 0)
        before = (total + odd_at_start) // 2
        return self._replace(before=before, after=total - before)

    def same(self, size: Dim, odd_at_start: bool = False) -> Slide:
        """Padded to give `ceil(size / stride)` windows."""
        return self.padded_by(self.reach - 1 - (size - 1) % self.stride, odd_at_start)

    def within(self, size: Dim) -> Slide:
        """Without the taps that lie beyond the padding in every window."""
        last = maximum(size + self.before + self.after - 1, 0)
        return self._replace(kernel=minimum(self.kernel, last // self.dilation + 1))

    def spread(self, size: Dim) -> Dim:
        """The size that gives `size` windows, with nothing left over."""
        spread: Dim = (size - 1) * self.stride + self.reach - self.before - self.after
        return spread


def to_standard(x: Value, spatial: int, channels_last: bool) -> Value:
    """As (N, C, *spatial). An input without a batch axis gains one."""
    x = with_rank(x, spatial + 2)
    return channels_to_front(x) if channels_last else x


def from_standard(y: Value, like: Value, channels_last: bool) -> Value:
    y = channels_to_end(y) if channels_last else y
    return y if y.ndim == like.ndim else without_axes(y, [0])


def per_axis(name: str, given: Any, spatial: int, least: int) -> Shape:
    """One integer for all spatial axes, or one for each."""
    dims = as_dims(given)
    require(len(dims) in (1, spatial), f"{name} {dims} does not have one entry for each of {spatial} spatial axes")
    for dim in dims:
        require(dim >= least, f"{name} must be at least {least}, not {dim}")
    return dims * (spatial // len(dims))


def unpadded_slides(kernel: Any, stride: Any, dilation: Any, spatial: int) -> list[Slide]:
    options = {"the kernel": kernel, "stride": stride, "dilation": dilation}
    columns = [per_axis(name, given, spatial, 1) for name, given in options.items()]
    return [Slide(width, int(step), int(gap)) for width, step, gap in zip(*columns, strict=True)]


def is_same(padding: Any) -> bool:
    if isinstance(padding, str) and padding not in ("same", "valid"):
        raise DomainError(f"padding is 'same', 'valid' or integers, not {padding!r}")
    return isinstance(padding, str) and padding == "same"


def with_padding(slides: Sequence[Slide], padding: Any, sizes: Shape) -> list[Slide]:
    if is_same(padding):
        return [slide.same(size) for slide, size in zip(slides, sizes, strict=True)]
    if isinstance(padding, str):
        return list(slides)
    is_sequence = isinstance(padding, (list, tuple)) or (isinstance(padding, (Value, np.ndarray)) and padding.ndim)
    entries = [padding[i] for i in range(_length(padding))] if is_sequence else [padding]
    pairs = [as_dims(entry) for entry in entries]
    if len(pairs) not in (1, len(slides)) or any(len(pair) not in (1, 2) for pair in pairs):
        raise ShapeError(f"padding needs a number or a pair for each of {len(slides)} spatial axes")
    for pair in pairs:
        require(minimum(pair[0], pair[-1]) >= 0, f"padding {pair} is negative")
    pairs *= len(slides) // len(pairs)
    return [slide._replace(before=pair[0], after=pair[-1]) for slide, pair in zip(slides, pairs, strict=True)]


def _length(sequence: Any) -> int:
    return int(sequence.shape[0]) if isinstance(sequence, Value) else len(sequence)


def window_axes(slides: Sequence[Slide], sizes: Shape, ceil_mode: bool = False) -> tuple[WindowAxis, ...]:
    """With `ceil_mode` the last window may overhang the padding, but it never starts beyond the input."""
    axes = []
    for index, (slide, size) in enumerate(zip(slides, sizes, strict=True)):
        padded, overhang = size + slide.before + slide.after, slide.stride - 1 if ceil_mode else 0
        if not assume(padded + overhang >= slide.reach, True):
            raise ShapeError(
                f"a window of {slide.reach} does not fit spatial axis {index}, which has size {size}, "
                f"or {padded} with its padding"
            )
        count = (padded + overhang - slide.reach + slide.stride) // slide.stride
        if ceil_mode:
            count = minimum(count, (size + slide.before + overhang) // slide.stride)
        is_short = isinstance(slide.kernel, int) and slide.kernel <= _SHORT_KERNEL
        kernel = slide.within(size).kernel if ceil_mode and not is_short else slide.kernel
        axes.append(WindowAxis(kernel, slide.stride, slide.dilation, slide.before, count))
    return tuple(axes)
