"""A third suite for the race. It stands for new work, so time it only to report."""

from workloads import F32, F64, U8, Workload, _weights


def smoothstep(xp, x, low):
    t = xp.minimum(xp.maximum((x - low) * 0.4, 0.0), 1.0)
    return t * t * (3.0 - 2.0 * t)


def complex_power(xp, a, b, c, d):
    real, imaginary = a * c - b * d, a * d + b * c
    return real * real + imaginary * imaginary


def soft_sign(xp, x, shift):
    h = x - shift
    return h / (1.0 + xp.abs(h))


def entropy_terms(xp, logits):
    p = 1.0 / (1.0 + xp.exp(0.0 - logits))
    return p * xp.log(p) + (1.0 - p) * xp.log(1.0 - p)


def cosine(xp, a, b):
    def mean(x):
        return xp.mean(x, axis=-1, keepdims=True)

    return mean(a * b) / xp.sqrt(mean(a * a) * mean(b * b) + 1e-9)


def group_norm(xp, x, gain):
    d = x - xp.mean(x, axis=-1, keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, axis=-1, keepdims=True) + 1e-4) * gain


def column_energy(xp, x, weight):
    return xp.mean(x * x * weight, axis=0, keepdims=True)


def cooled_softmax(xp, logits):
    return xp.softmax(logits / 0.7, axis=-1)


def grey_levels(xp, image, weights):
    return xp.mean(xp.astype(image, F32) * weights, axis=-1, keepdims=True)


def swap_last(xp, x):
    return xp.transpose(x, (0, 2, 1))


def patches(xp, x):
    return xp.transpose(xp.reshape(x, (-1, 8, 12, 8, 3)), (0, 2, 1, 3, 4))


def scorer(xp, x, w1, b1, w2, b2):
    return xp.tanh(xp.maximum(x @ w1 + b1, 0.0) @ w2 + b2)


WORKLOADS = {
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
