"""A step of the Adam optimiser, which updates its arrays in place."""

import numpy as np

import xruntime as xrt

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


@xrt.compile
def update(weights, gradient, mean, variance, step, rate):
    mean *= BETA1
    mean += (1 - BETA1) * gradient
    variance *= BETA2
    variance += (1 - BETA2) * gradient**2
    weights -= rate * (mean / (1 - BETA1**step)) / (np.sqrt(variance / (1 - BETA2**step)) + EPSILON)


def make_arguments(rng, n):
    weights, gradient = rng.normal(size=(2, n)).astype(np.float32)
    return weights, gradient, np.zeros_like(weights), np.zeros_like(weights), 1, 0.05


if __name__ == "__main__":
    weights, _, mean, variance, _, rate = make_arguments(np.random.default_rng(0), 4)
    for step in range(1, 300):
        update(weights, 2 * (weights - 3), mean, variance, step, rate)
    print("the minimum of (w - 3)^2 is at", weights.round(2))
