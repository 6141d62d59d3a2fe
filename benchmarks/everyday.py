"""Thirty everyday NumPy functions, unchanged, beside plain NumPy: everyday.py [name ...] [--threads N] [--check]"""

import argparse
import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from tables import summarise, table
from timing import seconds

import xruntime as xrt

CHECKED_CALLS = 4  # regions go native only once they are warm
Maker = Callable[[np.random.Generator], tuple[Any, ...]]
CASES: dict[str, tuple[Callable[..., Any], Maker]] = {}


def given(make_arguments: Maker) -> Callable[[Any], Any]:
    def register(function):
        CASES[function.__name__] = function, make_arguments
        return function

    return register


def sound(rng, duration=10, rate=16_000):
    t = np.arange(duration * rate) / rate
    speech = np.sin(2 * np.pi * 220 * t) * (np.sin(2 * np.pi * 0.7 * t) > 0)
    return (0.4 * speech + 0.01 * rng.standard_normal(t.size)).astype(np.float32)


def photo(rng):
    return rng.integers(0, 256, (720, 1280, 3), np.uint8)


def grey(rng):
    return rng.random((720, 1280), np.float32)


def embeddings(rng, count):
    return rng.standard_normal((count, 384), np.float32)


def labelled(rng, rows=20_000, columns=20):
    x = rng.standard_normal((rows, columns))
    return x, (x @ rng.standard_normal(columns) + rng.standard_normal(rows) > 0).astype(float)


# Audio


@given(lambda rng: (sound(rng), rng.random((80, 201), np.float32)))
def log_mel_spectrogram(audio, filters, size=400, hop=160):
    frames = np.lib.stride_tricks.sliding_window_view(audio, size)[::hop]
    spectrum = np.fft.rfft(frames * np.hanning(size).astype(np.float32))
    power = np.abs(spectrum) ** 2
    mel = np.log10(np.maximum(power @ filters.T, 1e-10))
    mel = np.maximum(mel, mel.max() - 8.0)
    return (mel + 4.0) / 4.0


@given(lambda rng: (sound(rng, 30),))
def normalise_loudness(audio, target_db=-20.0):
    audio = audio - audio.mean()
    rms = np.sqrt(np.mean(audio**2))
    if rms < 1e-8:
        return audio
    gain = 10 ** (target_db / 20) / rms
    return np.clip(audio * gain, -1.0, 1.0)


@given(lambda rng: (sound(rng),))
def voice_activity(audio, size=320):
    active = []
    for start in range(0, len(audio) - size + 1, size):
        frame = audio[start : start + size]
        energy = np.sqrt(np.mean(frame**2))
        crossings = np.mean(np.abs(np.diff(np.sign(frame)))) / 2
        active.append(energy > 0.05 and crossings < 0.3)
    return np.array(active)


@given(lambda rng: (sound(rng, 30),))
def mu_law_encode(audio, mu=255):
    if np.abs(audio).max() > 1:
        raise ValueError("audio must be within [-1, 1]")
    return np.sign(audio) * np.log1p(mu * np.abs(audio)) / np.log1p(mu)


@given(lambda rng: (sound(rng),))
def spectral_gate(audio, size=512):
    frames = audio[: len(audio) // size * size].reshape(-1, size)
    spectrum = np.fft.rfft(frames)
    magnitude = np.abs(spectrum)
    noise = np.percentile(magnitude, 20, axis=0)
    gain = np.clip((magnitude - 1.5 * noise) / (magnitude + 1e-9), 0.05, 1)
    return np.fft.irfft(spectrum * gain).ravel()


@given(lambda rng: (sound(rng, 30),))
def compress_dynamics(audio, threshold=-18.0, ratio=4.0):
    level = 20 * np.log10(np.abs(audio) + 1e-9)
    reduction = np.zeros_like(level)
    loud = level > threshold
    reduction[loud] = (threshold - level[loud]) * (1 - 1 / ratio)
    return audio * 10 ** (reduction / 20)


# Images


@given(lambda rng: (photo(rng),))
def prepare_image(image):
    if image.ndim == 2:
        image = np.stack([image] * 3, axis=-1)
    x = image.astype(np.float32) / 255
    mean = np.array([0.485, 0.456, 0.406], np.float32)
    std = np.array([0.229, 0.224, 0.225], np.float32)
    return ((x - mean) / std).transpose(2, 0, 1)[None]


@given(lambda rng: (grey(rng),))
def sobel_edges(image):
    p = np.pad(image, 1, mode="edge")
    gx = p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:] - p[:-2, :-2] - 2 * p[1:-1, :-2] - p[2:, :-2]
    gy = p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:] - p[:-2, :-2] - 2 * p[:-2, 1:-1] - p[:-2, 2:]
    magnitude = np.sqrt(gx**2 + gy**2)
    peak = magnitude.max()
    return magnitude / peak if peak > 0 else magnitude


@given(lambda rng: (photo(rng)[..., 0].copy(),))
def equalise_histogram(image):
    counts = np.bincount(image.ravel(), minlength=256)
    cdf = counts.cumsum()
    lowest = cdf[cdf > 0].min()
    table = np.round((cdf - lowest) / (image.size - lowest) * 255).clip(0, 255).astype(np.uint8)
    return table[image]


@given(lambda rng: (grey(rng),))
def gaussian_blur(image, sigma=1.5):
    radius = int(3 * sigma)
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1, dtype=np.float32) / sigma) ** 2)
    kernel /= kernel.sum()
    for _ in range(2):
        padded = np.pad(image, ((radius, radius), (0, 0)), mode="reflect")
        blurred = np.zeros_like(image)
        for i, weight in enumerate(kernel):
            blurred += weight * padded[i : i + image.shape[0]]
        image = blurred.T
    return image


@given(lambda rng: (grey(rng), grey(rng)))
def psnr(first, second, peak=1.0):
    error = np.mean((first.astype(np.float64) - second.astype(np.float64)) ** 2)
    if error == 0:
        return float("inf")
    return float(10 * np.log10(peak**2 / error))


@given(lambda rng: (np.cumsum(rng.random((2000, 2, 2)) * [[500], [100]], axis=1).reshape(-1, 4), rng.random(2000)))
def non_max_suppression(boxes, scores, overlap=0.5):
    x1, y1, x2, y2 = boxes.T
    areas = (x2 - x1) * (y2 - y1)
    order = scores.argsort()[::-1]
    kept = []
    while order.size > 0:
        i, rest = order[0], order[1:]
        kept.append(i)
        width = np.maximum(0.0, np.minimum(x2[i], x2[rest]) - np.maximum(x1[i], x1[rest]))
        height = np.maximum(0.0, np.minimum(y2[i], y2[rest]) - np.maximum(y1[i], y1[rest]))
        shared = width * height
        order = rest[shared / (areas[i] + areas[rest] - shared) <= overlap]
    return np.array(kept)


# Retrieval


@given(lambda rng: (embeddings(rng, 1)[0], embeddings(rng, 20_000)))
def cosine_top_k(query, documents, k=10):
    documents = documents / np.linalg.norm(documents, axis=1, keepdims=True)
    scores = documents @ (query / np.linalg.norm(query))
    best = np.argpartition(-scores, k)[:k]
    best = best[np.argsort(-scores[best])]
    return best, scores[best]


@given(lambda rng: (rng.poisson(0.3, (50_000, 8)).astype(float), rng.integers(20, 400, 50_000)))
def bm25(counts, lengths, k1=1.5, b=0.75):
    containing = (counts > 0).sum(axis=0)
    idf = np.log(1 + (len(counts) - containing + 0.5) / (containing + 0.5))
    norm = k1 * (1 - b + b * lengths / lengths.mean())
    scores = (idf * counts * (k1 + 1) / (counts + norm[:, None])).sum(axis=1)
    return np.sort(scores)[::-1][:100]


@given(lambda rng: (embeddings(rng, 32 * 128).reshape(32, 128, -1), rng.integers(0, 2, (32, 128))))
def mean_pool(tokens, mask, normalise=True):
    weights = mask[:, :, None].astype(tokens.dtype)
    pooled = (tokens * weights).sum(axis=1) / np.clip(weights.sum(axis=1), 1e-9, None)
    if normalise:
        pooled /= np.linalg.norm(pooled, axis=1, keepdims=True)
    return pooled


@given(lambda rng: (embeddings(rng, 1)[0], embeddings(rng, 500)))
def diverse_results(query, documents, count=20, balance=0.7):
    relevance = documents @ query
    chosen = [int(np.argmax(relevance))]
    redundancy = np.full(len(documents), -np.inf, np.float32)
    while len(chosen) < count:
        redundancy = np.maximum(redundancy, documents @ documents[chosen[-1]])
        score = balance * relevance - (1 - balance) * redundancy
        score[chosen] = -np.inf
        chosen.append(int(np.argmax(score)))
    return chosen


@given(lambda rng: (rng.random((200, 32)), rng.random((2000, 32)), rng.integers(0, 10, 2000)))
def nearest_neighbours(queries, points, labels, k=5):
    predictions = np.empty(len(queries), int)
    for i, query in enumerate(queries):
        distances = np.sqrt(((points - query) ** 2).sum(axis=1))
        nearest = np.argpartition(distances, k)[:k]
        predictions[i] = np.bincount(labels[nearest]).argmax()
    return predictions


@given(lambda rng: (4 * rng.standard_normal(50_000),))
def nucleus(logits, temperature=0.8, top_p=0.9):
    scaled = logits / temperature
    probabilities = np.exp(scaled - scaled.max())
    probabilities /= probabilities.sum()
    order = np.argsort(-probabilities)
    count = np.searchsorted(np.cumsum(probabilities[order]), top_p) + 1
    kept = probabilities[order[:count]]
    return order[:count], kept / kept.sum()


# Statistics


@given(lambda rng: (rng.standard_t(3, 500_000),))
def sigma_clipped_mean(values, sigmas=3.0, rounds=5):
    for _ in range(rounds):
        inside = np.abs(values - values.mean()) < sigmas * values.std()
        if inside.all():
            break
        values = values[inside]
    return values.mean(), len(values)


@given(lambda rng: (rng.lognormal(size=200_000),))
def describe(x):
    if not np.isfinite(x).all():
        raise ValueError("x holds NaN or infinity")
    z = (x - x.mean()) / x.std()
    return {"median": np.median(x), "skew": float(np.mean(z**3)), "kurtosis": float(np.mean(z**4) - 3)}


@given(lambda rng: (rng.standard_normal(5000),))
def kernel_density(samples, points=256):
    q1, q3 = np.percentile(samples, [25, 75])
    bandwidth = 0.9 * min(samples.std(), (q3 - q1) / 1.34) * len(samples) ** -0.2
    grid = np.linspace(samples.min(), samples.max(), points)
    z = (grid[:, None] - samples) / bandwidth
    return np.exp(-0.5 * z**2).mean(axis=1) / (bandwidth * np.sqrt(2 * np.pi))


@given(lambda rng: (rng.random(2000), rng.random(2000)))
def bootstrap_correlation(x, y, rounds=200):
    rng = np.random.default_rng(0)
    estimates = []
    for _ in range(rounds):
        sample = rng.integers(0, len(x), len(x))
        a, b = x[sample], y[sample]
        estimates.append(((a - a.mean()) * (b - b.mean())).mean() / (a.std() * b.std()))
    return np.percentile(estimates, [2.5, 97.5])


@given(lambda rng: (rng.standard_normal((20_000, 50)) * np.arange(1, 51),))
def explained_variance(x, components=5):
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    values = np.linalg.eigvalsh(z.T @ z / (len(z) - 1))[::-1]
    return values[:components] / values.sum()


@given(lambda rng: (100 * np.exp(np.cumsum(0.01 * rng.standard_normal((2500, 200)), axis=0)),))
def portfolio_risk(prices):
    returns = prices[1:] / prices[:-1] - 1
    sharpe = np.sqrt(252) * returns.mean(axis=0) / returns.std(axis=0)
    drawdown = (1 - prices / np.maximum.accumulate(prices)).max(axis=0)
    daily = returns.mean(axis=1)
    return sharpe, drawdown, daily[daily < np.quantile(daily, 0.05)].mean()


# Solvers


@given(labelled)
def logistic_regression(x, y, rate=0.5, steps=50):
    w = np.zeros(x.shape[1])
    losses = []
    for _ in range(steps):
        p = 1 / (1 + np.exp(-(x @ w)))
        losses.append(-np.mean(y * np.log(p + 1e-12) + (1 - y) * np.log(1 - p + 1e-12)))
        w -= rate * (x.T @ (p - y)) / len(y)
    return w, losses


@given(lambda rng: (rng.standard_normal((10_000, 8)) + 4 * rng.integers(0, 2, (10_000, 8)),))
def k_means(points, k=8, steps=10):
    centres = points[:k].copy()
    for _ in range(steps):
        labels = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
        moved = np.array([points[labels == j].mean(axis=0) for j in range(k)])
        if np.allclose(moved, centres):
            break
        centres = moved
    return centres, labels


def laplacian(u):
    result = 4 * u
    result[1:] -= u[:-1]
    result[:-1] -= u[1:]
    result[:, 1:] -= u[:, :-1]
    result[:, :-1] -= u[:, 1:]
    return result


@given(lambda rng: (laplacian, rng.standard_normal((128, 128))))
def conjugate_gradient(operator, b, tolerance=1e-8):
    x = np.zeros_like(b)
    r = b.copy()
    p = r.copy()
    old = np.sum(r * r)
    for _ in range(b.size):
        q = operator(p)
        alpha = old / np.sum(p * q)
        x += alpha * p
        r -= alpha * q
        new = np.sum(r * r)
        if np.sqrt(new) < tolerance:
            break
        p = r + new / old * p
        old = new
    return x


@given(lambda rng: (rng.uniform(0, 2 * np.pi, 100_000), rng.uniform(0, 0.8, 100_000)))
def solve_kepler(mean_anomaly, eccentricity):
    anomaly = mean_anomaly.copy()
    while True:
        step = (anomaly - eccentricity * np.sin(anomaly) - mean_anomaly) / (1 - eccentricity * np.cos(anomaly))
        anomaly -= step
        if np.abs(step).max() < 1e-10:
            return anomaly


def pendulums(state, damping=0.1):
    angle, speed = state
    return np.stack([speed, -damping * speed - 9.81 * np.sin(angle)])


@given(lambda rng: (pendulums, rng.uniform(-1, 1, (2, 1000))))
def runge_kutta(f, y, dt=0.01, steps=200):
    for _ in range(steps):
        k1 = f(y)
        k2 = f(y + dt / 2 * k1)
        k3 = f(y + dt / 2 * k2)
        k4 = f(y + dt * k3)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return y


@given(lambda rng: (rng.standard_normal((20_000, 10)), rng.standard_t(2, 20_000)))
def huber_regression(x, y, delta=1.345, steps=10):
    beta = np.linalg.lstsq(x, y)[0]
    for _ in range(steps):
        residual = y - x @ beta
        scale = np.median(np.abs(residual)) / 0.6745
        weights = np.minimum(1, delta * scale / np.maximum(np.abs(residual), 1e-12))
        weighted = x * weights[:, None]
        beta = np.linalg.solve(weighted.T @ x, weighted.T @ y)
    return beta


def check(expected: Any, actual: Any, tolerance: float) -> None:
    assert type(actual) is type(expected), f"{type(actual)} for {type(expected)}"
    if isinstance(expected, dict):
        check(list(expected.items()), list(actual.items()), tolerance)
    elif isinstance(expected, (tuple, list)):
        for want, got in zip(expected, actual, strict=True):
            check(want, got, tolerance)
    elif (want := np.asarray(expected)).dtype.kind == "f":
        np.testing.assert_allclose(actual, want, tolerance, tolerance * np.abs(want).max(), strict=True)
    elif isinstance(expected, (np.ndarray, np.generic)):
        np.testing.assert_array_equal(actual, expected, strict=True)
    else:
        assert actual == expected, f"{actual} for {expected}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--check", action="store_true", help="compare the results, and time nothing")
    options = parser.parse_args()
    leads, rows = {}, []
    for name in options.names:
        plain, make_arguments = CASES[name]
        arguments, compiled = make_arguments(np.random.default_rng(0)), xrt.compile(plain, threads=options.threads)
        expected = plain(*copy.deepcopy(arguments))
        tolerance = 1e-4 if any(getattr(x, "dtype", None) == np.float32 for x in arguments) else 1e-8
        for _ in range(CHECKED_CALLS):
            given_arguments = copy.deepcopy(arguments)
            check((expected, arguments), (compiled(*given_arguments), given_arguments), tolerance)
        if options.check:
            print(f"{name:24} right")
            continue
        theirs, ours = (seconds(partial(function, *arguments), 0.5) for function in (plain, compiled))
        leads[name] = theirs / ours
        rows.append((f"`{name}`", theirs * 1e3, ours * 1e3, f"{leads[name]:.2f}x"))
    if leads:
        table(["Function", "NumPy, ms", "xruntime, ms", "Lead"], rows)
        summarise("Lead over NumPy", leads, worst=3)


if __name__ == "__main__":
    main()
