"""Heat spreading through a plate whose edges keep their temperature."""

import numpy as np

import xruntime as xrt


@xrt.compile
def diffuse(u, alpha):
    new = u.copy()
    new[1:-1, 1:-1] += alpha * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    return new


def make_arguments(rng, n):
    return rng.uniform(0, 1, (n, n)), 0.2


if __name__ == "__main__":
    plate = np.zeros((5, 5))
    plate[0] = 100
    for _ in range(50):
        plate = diffuse(plate, 0.2)
    print(plate.round(1))
