"""A second suite for the race, with formulas, dtypes and sizes that the first does not have."""

import numpy as np
from workloads import F32, F64, U8, Workload, _weights


def polynomial(xp, x):
    """Polynomial of degree 5, float64"""
    return ((((0.3 * x - 1.1) * x + 0.7) * x - 2.0) * x + 0.25) * x + 1.0


def lerp_clamp(xp, a, b, t):
    """Clamped linear blend"""
    return xp.minimum(xp.maximum(a + (b - a) * t, -1.0), 1.0)


def log_density(xp, x, mean, scale):
    """Gaussian log density, float64"""
    width = xp.abs(scale) + 0.5
    z = (x - mean) / width
    return -0.5 * z * z - xp.log(width)


def gated(xp, x, gate):
    """Product with a SiLU gate"""
    return x * gate / (1.0 + xp.exp(0.0 - gate))


def damped_wave(xp, t, phase):
    """Damped cosine wave"""
    return xp.exp(-0.3 * t) * xp.cos(7.0 * t + phase)


def rms_norm(xp, x, gain):
    """RMS norm"""
    return x / xp.sqrt(xp.mean(x * x, axis=-1, keepdims=True) + 1e-6) * gain


def unit_vectors(xp, v):
    """Normalisation of 3-D vectors"""
    return v / xp.sqrt(xp.mean(v * v, axis=-1, keepdims=True) * 3.0 + 1e-12)


def standardise(xp, x):
    """Standardisation of columns"""
    d = x - xp.mean(x, axis=0, keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, axis=0, keepdims=True) + 1e-3)


def class_softmax(xp, logits, prior):
    """Softmax over seven classes"""
    return xp.softmax(logits * 2.0 + prior, axis=-1)


def distances(xp, a, b):
    """Distances between all pairs"""
    d = a - b
    return xp.sqrt(xp.mean(d * d, axis=-1, keepdims=True))


def blend(xp, front, back, alpha):
    """Alpha blend of two images"""
    return xp.astype(front, F32) * alpha + xp.astype(back, F32) * (1.0 - alpha)


def to_channels_last(xp, x, scale):
    """Channels moved last, and scaled"""
    return xp.transpose(x, (0, 2, 3, 1)) * scale


def split_heads(xp, x):
    """Split into attention heads"""
    return xp.transpose(xp.reshape(x, (-1, 6, 40)), (1, 0, 2))


def symmetrise(xp, x):
    """Mean of a matrix and its transpose, float64"""
    return (x + xp.transpose(x, (1, 0))) * 0.5


def residual_block(xp, x, w1, b1, w2):
    """Residual perceptron"""
    return x + xp.tanh(x @ w1 + b1) @ w2


def smoothstep(xp, x, low):
    """Smoothstep"""
    t = xp.minimum(xp.maximum((x - low) * 0.4, 0.0), 1.0)
    return t * t * (3.0 - 2.0 * t)


def complex_power(xp, a, b, c, d):
    """Power of a complex product, float64"""
    real, imaginary = a * c - b * d, a * d + b * c
    return real * real + imaginary * imaginary


def soft_sign(xp, x, shift):
    """Shift and softsign"""
    h = x - shift
    return h / (1.0 + xp.abs(h))


def entropy_terms(xp, logits):
    """Binary entropy of logits, float64"""
    p = 1.0 / (1.0 + xp.exp(0.0 - logits))
    return p * xp.log(p) + (1.0 - p) * xp.log(1.0 - p)


def cosine(xp, a, b):
    """Cosine similarity of rows"""

    def mean(x):
        return xp.mean(x, axis=-1, keepdims=True)

    return mean(a * b) / xp.sqrt(mean(a * a) * mean(b * b) + 1e-9)


def group_norm(xp, x, gain):
    """Group norm"""
    d = x - xp.mean(x, axis=-1, keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, axis=-1, keepdims=True) + 1e-4) * gain


def column_energy(xp, x, weight):
    """Weighted mean square of columns, float64"""
    return xp.mean(x * x * weight, axis=0, keepdims=True)


def cooled_softmax(xp, logits):
    """Softmax with a temperature"""
    return xp.softmax(logits / 0.7, axis=-1)


def grey_levels(xp, image, weights):
    """Colour image to grey"""
    return xp.mean(xp.astype(image, F32) * weights, axis=-1, keepdims=True)


def swap_last(xp, x):
    """Transposes of small matrices"""
    return xp.transpose(x, (0, 2, 1))


def patches(xp, x):
    """Image to patches"""
    return xp.transpose(xp.reshape(x, (-1, 8, 12, 8, 3)), (0, 2, 1, 3, 4))


def scorer(xp, x, w1, b1, w2, b2):
    """Two-layer perceptron"""
    return xp.tanh(xp.maximum(x @ w1 + b1, 0.0) @ w2 + b2)


def strided(workload):
    """The same workload on every other element of arrays twice as wide."""

    class Strided(Workload):
        about = f"{workload.about}, on strided arrays"

        def stream(self, size):
            return [[np.repeat(x, 2, -1)[..., ::2] for x in call] for call in super().stream(size)]

    return Strided(**vars(workload))


WORKLOADS = {
    "polynomial": Workload(polynomial, [(["n"], F64)], (300, 50_000, 6_000_000), 1e-9),
    "lerp_clamp": Workload(lerp_clamp, [(["n", 37], F32), (["n", 37], F32), (["n", 1], F32)], (9, 1500, 250_000)),
    "log_density": Workload(log_density, [(["n", 13], F64), ([13], F64), ([13], F64)], (25, 3000, 400_000), 1e-9),
    "gated": Workload(gated, [(["n", 1000], F32)] * 2, (3, 100, 9000)),
    "damped_wave": Workload(damped_wave, [(["n"], F32)] * 2, (700, 90_000, 9_000_000)),
    "rms_norm": Workload(rms_norm, [(["n", 777], F32), ([777], F32)], (4, 150, 14_000)),
    "unit_vectors": Workload(unit_vectors, [(["n", 3], F32)], (120, 25_000, 3_000_000)),
    "standardise": Workload(standardise, [(["n", 50], F32)], (20, 2000, 200_000), 1e-3),
    "class_softmax": Workload(class_softmax, [(["n", 7], F32), ([7], F32)], (50, 10_000, 1_000_000)),
    "distances": Workload(distances, [(["n", 1, 5], F32), ([1, "n", 5], F32)], (14, 150, 1500)),
    "blend": Workload(blend, [(["n", "n", 4], U8), (["n", "n", 4], U8), ([4], F32)], (14, 160, 1500), 1e-3),
    "channels_last": Workload(to_channels_last, [(["n", 24, 15, 15], F32), ([24], F32)], (2, 24, 1800)),
    "split_heads": Workload(split_heads, [(["n", 240], F32)], (5, 400, 40_000)),
    "symmetrise": Workload(symmetrise, [(["n", "n"], F64)], (17, 190, 2300), 1e-9),
    "strided_chain": strided(Workload(lerp_clamp, [(["n"], F32)] * 3, (500, 40_000, 5_000_000))),
    "residual_block": Workload(
        residual_block, [(["n", 100], F32)], (3, 80, 5000), weights=_weights((100, 300), (300,), (300, 100))
    ),
    "smoothstep": Workload(smoothstep, [(["n"], F32)] * 2, (900, 110_000, 11_000_000)),
    "complex_power": Workload(complex_power, [(["n"], F64)] * 4, (150, 21_000, 3_000_000), 1e-9),
    "soft_sign": Workload(soft_sign, [(["n", 91], F32), ([91], F32)], (6, 900, 130_000)),
    "entropy_terms": Workload(entropy_terms, [(["n"], F64)], (250, 27_000, 2_500_000), 1e-9),
    "cosine": Workload(cosine, [(["n", 300], F32)] * 2, (5, 330, 30_000), 1e-3),
    "group_norm": Workload(group_norm, [(["n", 6, 45], F32), ([6, 1], F32)], (3, 260, 35_000), 1e-3),
    "column_energy": Workload(column_energy, [(["n", 170], F64), (["n", 1], F64)], (9, 500, 40_000), 1e-9),
    "cooled_softmax": Workload(cooled_softmax, [(["n", 2500], F32)], (2, 45, 4000)),
    "grey_levels": Workload(grey_levels, [(["n", "n", 3], U8), ([3], F32)], (20, 190, 1800), 1e-3),
    "swap_last": Workload(swap_last, [(["n", 21, 50], F32)], (2, 70, 11_000)),
    "patches": Workload(patches, [(["n", 8, 96, 3], F32)], (2, 35, 5000)),
    "scorer": Workload(
        scorer, [(["n", 48], F32)], (4, 150, 9000), weights=_weights((48, 160), (160,), (160, 24), (24,))
    ),
}
