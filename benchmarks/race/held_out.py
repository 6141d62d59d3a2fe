"""A third suite for the race. It stands for new work, so time it only to report."""

from second import strided
from workloads import F32, F64, U8, Workload, _weights


def huber(xp, guess, truth):
    """Huber loss"""
    error = xp.abs(guess - truth)
    inner = xp.minimum(error, 1.0)
    return 0.5 * inner * inner + (error - inner)


def moneyness(xp, spot, strike, years):
    """An option's moneyness, float64"""
    spread = 0.2 * xp.sqrt(years + 2.0)
    return xp.log((spot + 3.0) / (strike + 3.0)) / spread + 0.5 * spread


def mish(xp, x, bias):
    """Bias and Mish"""
    h = x + bias
    return h * xp.tanh(xp.log(1.0 + xp.exp(h)))


def batch_norm_relu(xp, x, mean, variance, gain):
    """Batch norm and ReLU"""
    return xp.maximum((x - mean) / xp.sqrt(variance + 2.0) * gain, 0.0)


def rotary(xp, even, odd, angle):
    """Rotation by sine and cosine"""
    return even * xp.cos(angle) - odd * xp.sin(angle)


def row_spread(xp, x):
    """Deviation of each row, float64"""
    d = x - xp.mean(x, axis=-1, keepdims=True)
    return xp.sqrt(xp.mean(d * d, axis=-1, keepdims=True))


def column_covariance(xp, a, b):
    """Covariance of paired columns"""

    def mean(x):
        return xp.mean(x, axis=0, keepdims=True)

    return mean(a * b) - mean(a) * mean(b)


def attention_pool(xp, scores, values):
    """Softmax-weighted mean"""
    return xp.mean(xp.softmax(scores, axis=-1) * values, axis=-1, keepdims=True)


def l1_normalise(xp, x):
    """L1 normalisation of rows"""
    return x / (xp.mean(xp.abs(x), axis=-1, keepdims=True) + 1e-6)


def sequence_mean(xp, tokens, mask):
    """Masked mean over tokens"""
    return xp.mean(tokens * mask, axis=1, keepdims=True)


def gamma_planes(xp, image):
    """Image bytes to gamma-corrected planes"""
    return xp.transpose(xp.sqrt(xp.astype(image, F32) / 255.0), (2, 0, 1))


def time_major(xp, x):
    """Swap of two leading axes, float64"""
    return xp.transpose(x, (1, 0, 2))


def pixel_shuffle(xp, x):
    """Pixel shuffle"""
    return xp.transpose(xp.reshape(x, (-1, 2, 2, 14, 18)), (0, 3, 1, 4, 2))


def gated_block(xp, x, up, gate, down):
    """Gated perceptron"""
    return (xp.tanh(x @ gate) * (x @ up)) @ down


WORKLOADS = {
    "huber": Workload(huber, [(["n"], F32)] * 2, (600, 75_000, 8_000_000)),
    "moneyness": Workload(moneyness, [(["n"], F64)] * 3, (200, 24_000, 2_800_000), 1e-9),
    "mish": Workload(mish, [(["n", 333], F32), ([333], F32)], (4, 280, 25_000)),
    "batch_norm_relu": Workload(batch_norm_relu, [(["n", 20, 13, 13], F32)] + [([20, 1, 1], F32)] * 3, (2, 28, 2600)),
    "rotary": Workload(rotary, [(["n", 8, 20], F32)] * 2 + [(["n", 1, 20], F32)], (5, 450, 45_000)),
    "row_spread": Workload(row_spread, [(["n", 61], F64)], (10, 800, 90_000), 1e-9),
    "column_covariance": Workload(column_covariance, [(["n", 29], F32)] * 2, (30, 2600, 260_000), 1e-3),
    "attention_pool": Workload(attention_pool, [(["n", 90], F32)] * 2, (8, 850, 80_000), 1e-3),
    "strided_l1": strided(Workload(l1_normalise, [(["n", 120], F32)], (6, 550, 50_000), 1e-3)),
    "sequence_mean": Workload(sequence_mean, [(["n", 19, 72], F32), (["n", 19, 1], F32)], (2, 60, 7000), 1e-3),
    "gamma_planes": Workload(gamma_planes, [(["n", "n", 4], U8)], (16, 150, 1400)),
    "time_major": Workload(time_major, [(["n", 9, 17], F64)], (4, 280, 30_000), 1e-9),
    "pixel_shuffle": Workload(pixel_shuffle, [(["n", 4, 14, 18], F32)], (2, 90, 9000)),
    "gated_block": Workload(
        gated_block, [(["n", 72], F32)], (3, 100, 6000), weights=_weights((72, 200), (72, 200), (200, 72))
    ),
}
