"""The race's workloads: one formula each, written against a NumPy-like namespace `xp`. Its docstring names it.

A workload has a small, a medium and a large size. A size is a stream of shapes around a
centre, and no two calls in a row have the same shapes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

F32, F64, U8 = np.float32, np.float64, np.uint8
SIZES = ("small", "medium", "large")


@dataclass
class Workload:
    formula: Callable
    inputs: list[tuple]  # (shape, dtype); "n" marks the dimension that changes
    centres: tuple[int, int, int]
    rtol: float = 1e-4
    weights: list[np.ndarray] = field(default_factory=list)

    @property
    def about(self) -> str:
        return self.formula.__doc__

    def stream(self, size: str) -> list[list[np.ndarray]]:
        rng = np.random.default_rng(1)
        centre = self.centres[SIZES.index(size)]
        steps = 3 if size == "large" else 8
        lengths = [max(2, round(centre * s)) + i for i, s in enumerate(np.linspace(0.7, 1.3, steps))]
        lengths = [int(n) for n in rng.permutation(lengths)]
        pools = []  # one buffer an input, so that the cache footprint is that of one call
        for shape, dtype in self.inputs:
            count = int(np.prod([max(lengths) if d == "n" else d for d in shape]))
            pools.append(
                rng.integers(0, 256, count, U8) if dtype is U8 else rng.uniform(-1.5, 1.5, count).astype(dtype)
            )
        calls = []
        for n in lengths:
            shapes = [[n if d == "n" else d for d in shape] for shape, _ in self.inputs]
            calls.append([p[: int(np.prod(s))].reshape(s) for p, s in zip(pools, shapes, strict=False)])
        return calls


def _weights(*shapes):
    rng = np.random.default_rng(2)
    return [(rng.standard_normal(s) / np.sqrt(s[0])).astype(F32) for s in shapes]


def seed(xp, a, b, c):
    """(a + b) * (a + c)"""
    return (a + b) * (a + c)


def chain(xp, a, b, c):
    """A chain of cheap elementwise ops"""
    t = xp.maximum(a * b + c, 0.0)
    u = (t - a) * (t + b) * 0.5
    return xp.minimum(u * u + xp.abs(c) * t, 6.0)


def bias_gelu(xp, x, bias):
    """Bias and GELU"""
    h = x + bias
    return h * 0.5 * (1.0 + xp.tanh(0.7978845608 * (h + 0.044715 * h * h * h)))


def haversine(xp, lat1, lon1, lat2, lon2):
    """Distance on a sphere, float64"""
    s, t = xp.sin((lat2 - lat1) * 0.5), xp.sin((lon2 - lon1) * 0.5)
    return 12742.0 * xp.sqrt(s * s + xp.cos(lat1) * xp.cos(lat2) * t * t)


def add_layernorm(xp, x, skip, gain, bias):
    """Residual and layer norm"""
    h = x + skip
    d = h - xp.mean(h, axis=-1, keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, axis=-1, keepdims=True) + 1e-5) * gain + bias


def masked_softmax(xp, scores, mask):
    """Scaled and masked softmax"""
    return xp.softmax(scores * 0.125 + mask, axis=-1)


def image_prep(xp, image, mean, std):
    """Image bytes to normalised planes"""
    return xp.transpose((xp.astype(image, F32) * (1 / 255) - mean) / std, (2, 0, 1))


def transpose2d(xp, x):
    """Transpose of a square matrix"""
    return xp.transpose(x, (1, 0))


def shuffle(xp, x):
    """Channel shuffle"""
    y = xp.transpose(xp.reshape(x, (-1, 4, 28, 7, 7)), (0, 2, 1, 3, 4))
    return xp.reshape(y, (-1, 112, 7, 7))


def permute6d(xp, x):
    """Permutation of six axes"""
    return xp.transpose(x, (2, 4, 0, 5, 3, 1))


def mlp(xp, x, w1, b1, w2, b2, w3, b3):
    """Three-layer perceptron"""
    h = xp.maximum(x @ w1 + b1, 0.0)
    h = xp.maximum(h @ w2 + b2, 0.0)
    return xp.softmax(h @ w3 + b3, axis=-1)


VECTOR = (["n"], F32)
WORKLOADS = {
    "seed": Workload(seed, [VECTOR] * 3, (400, 65_536, 16_000_000)),
    "chain": Workload(chain, [VECTOR] * 3, (400, 65_536, 16_000_000)),
    "bias_gelu": Workload(bias_gelu, [(["n", 1536], F32), ([1536], F32)], (4, 128, 8192)),
    "haversine": Workload(haversine, [(["n"], F64)] * 4, (400, 32_768, 4_000_000), 1e-9),
    "add_layernorm": Workload(add_layernorm, [(["n", 384], F32)] * 2 + [([384], F32)] * 2, (8, 256, 32_768)),
    "masked_softmax": Workload(masked_softmax, [([12, "n", "n"], F32), (["n"], F32)], (12, 128, 1024)),
    "image_prep": Workload(image_prep, [(["n", "n", 3], U8), ([3], F32), ([3], F32)], (28, 224, 2048)),
    "transpose2d": Workload(transpose2d, [(["n", "n"], F32)], (20, 256, 4000)),
    "shuffle": Workload(shuffle, [(["n", 112, 7, 7], F32)], (2, 32, 2048)),
    "permute6d": Workload(permute6d, [(["n", 2, 3, 3, 2, 4], F32)], (2, 512, 100_000)),
    "mlp": Workload(
        mlp,
        [(["n", 64], F32)],
        (2, 64, 4096),
        weights=_weights((64, 256), (256,), (256, 256), (256,), (256, 10), (10,)),
    ),
}
