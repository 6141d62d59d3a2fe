"""The expectation step of a mixture of Gaussians on a line, as a method of the model."""

import numpy as np

import xruntime as xrt


class Mixture:
    def __init__(self, weights, means, deviations):
        self.weights, self.means, self.deviations = weights, means, deviations

    def log_densities(self, x):
        z = (x[:, None] - self.means) / self.deviations
        return np.log(self.weights / self.deviations) - 0.5 * (z * z + np.log(2 * np.pi))

    @xrt.compile
    def expect(self, x):
        joint = self.log_densities(x)
        top = joint.max(axis=1, keepdims=True)
        evidence = top + np.log(np.exp(joint - top).sum(axis=1, keepdims=True))
        return {"shares": np.exp(joint - evidence), "log_likelihood": evidence.mean()}


def make_arguments(rng, n):
    return Mixture(np.full(8, 1 / 8), np.linspace(-3, 3, 8), np.ones(8)), rng.normal(0, 2, n)


if __name__ == "__main__":
    model, x = make_arguments(np.random.default_rng(0), 1000)
    for _ in range(4):
        found = model.expect(x)
        model.weights = found["shares"].mean(axis=0)  # the next call sees it
        print(f"log likelihood {found['log_likelihood']:.4f}")
