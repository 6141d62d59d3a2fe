"""Random lines with convolutions, pools, resizing and quantisation, and those ops in plain NumPy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from random_lines import EXACT, ROUGH, SMALL, pick, small_float


def windows(x, kernel, stride, padding, fill):
    """Of shape (batch, channels, *positions, *kernel)."""
    if 0 in x.shape[1:]:
        raise ValueError("an image is empty")
    padded = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * len(kernel), constant_values=fill)
    return sliding_window_view(padded, kernel, range(2, x.ndim))[:, :, *[slice(None, None, stride)] * len(kernel)]


class Layers:
    @staticmethod
    def conv(x, weight, *, stride, padding, groups):
        if x.shape[1] != groups * weight.shape[1]:
            raise ValueError("the channels differ")
        parts = np.split(windows(x, weight.shape[2:], stride, padding, 0), groups, 1)
        axes = [1, *range(x.ndim, 2 * x.ndim - 2)], range(1, x.ndim)
        sums = [np.tensordot(part, own, axes) for part, own in zip(parts, np.split(weight, groups), strict=True)]
        return np.moveaxis(np.concatenate(sums, -1), -1, 1)

    @staticmethod
    def max_pool(x, kernel, *, stride, padding):
        return windows(x, kernel, stride, padding, -np.inf).max(tuple(range(-len(kernel), 0)))

    @staticmethod
    def avg_pool(x, kernel, *, stride, padding):
        return windows(x, kernel, stride, padding, 0).mean(tuple(range(-len(kernel), 0)))

    @staticmethod
    def resize(x, *, scale, mode):
        for axis, length in enumerate(x.shape[2:], 2):
            if not int(length * scale):
                raise ValueError("an image is empty")
            steps = np.arange(int(length * scale))
            places = steps // scale if mode == "nearest" else np.clip((steps + 0.5) / scale - 0.5, 0, length - 1)
            low, high = (x.take(edge(places).astype(int), axis) for edge in (np.floor, np.ceil))
            x = low + (high - low) * (places % 1).astype(x.dtype).reshape(-1, *[1] * (x.ndim - axis - 1))
        return x

    @staticmethod
    def quantize(x, scale, zero_point, *, dtype):
        return np.clip(np.rint(x / scale) + zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)

    @staticmethod
    def dequantize(q, scale, zero_point):
        return (q.astype(np.float32) - zero_point) * np.float32(scale)


def image(f, *kinds):
    x = small_float(f, pick(f, *kinds, rank=1))
    while x.ndim < 3 or (x.ndim < 5 and f.random.random() < 0.3):
        x = f.add(f"xp.expand_dims({x}, {f.random.randrange(min(x.ndim, 2))})", x.kind)
    if x.ndim > 5:
        raise ValueError("too many spatial axes")
    return x


def window(f, x):
    """A kernel, and the options that slide it. None is 3 x 3, since Winograd's sums are not exact."""
    kernel = tuple(f.random.sample([1, 2, 3, 5], x.ndim - 2))
    return kernel, f"stride={f.random.choice([1, 1, 2, 3])}, padding={f.random.randint(0, min(kernel) // 2)}"


def convolution(f):
    x = image(f, SMALL, EXACT)
    if len(set(x.sizes(1))) > 1:
        x = f.add(f"xp.stack([{x}[:, 0], {x}[:, -1]], 1)", x.kind)
    (kernel, options), channels = window(f, x), x.fixed(1)
    groups = f.random.choice([1, 1, channels])
    weight = f.constant((groups * f.random.choice([1, 2, 20 // groups or 1]), channels // groups, *kernel), x.dtype)
    result = f.add(f"xp.conv({x}, {weight}, {options}, groups={groups})", EXACT)
    if f.random.random() < 0.5:
        f.add(f"xp.maximum({result} + 1, 0)", EXACT)


def pool(f):
    x, name = image(f), f.random.choice(["max_pool", "avg_pool"])
    kernel, options = window(f, x)
    f.add(f"xp.{name}({x}, {kernel}, {options})", x.kind if name == "max_pool" else ROUGH)


def resize(f):
    x, mode = image(f), f.random.choice(["nearest", "linear"])
    f.add(f"xp.resize({x}, scale={f.random.choice([2, 0.5])}, mode='{mode}')", x.kind if mode == "nearest" else ROUGH)


def quantization(f):
    """The scales are powers of two, so that products are exact."""
    x = small_float(f, pick(f, SMALL, EXACT), "float32")
    numbers = f"{f.random.choice([0.5, 2.0])}, {f.random.choice([0, 3, 125])}"
    q = f.add(f"xp.quantize({x}, {numbers}, dtype=np.{f.random.choice(['int8', 'uint8'])})", EXACT)
    restored = f.add(f"xp.dequantize({q}, {numbers})", SMALL)
    if restored.ndim > 1 and f.random.random() < 0.5:
        f.add(f"{restored} @ {restored}.mT", EXACT)


LAYER_WEIGHTS = {convolution: 3, pool: 2, resize: 1.5, quantization: 1.5}
