"""The assignment step of k-means."""

import numpy as np

import xruntime as xrt


@xrt.compile
def assign(points, centres):
    distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=-1)
    return distances.argmin(axis=1), distances.min(axis=1).sum()


def make_arguments(rng, n):
    return rng.normal(size=(n, 8)), rng.normal(size=(16, 8))


if __name__ == "__main__":
    points, centres = make_arguments(np.random.default_rng(0), 2000)
    for _ in range(5):
        labels, inertia = assign(points, centres)
        centres = np.array([points[labels == k].mean(axis=0) for k in range(len(centres))])
        print(f"inertia {inertia:.0f}")
