"""One step of bodies that all attract each other."""

import numpy as np

import xruntime as xrt

SOFTENING = 0.1


def accelerations(position, mass):
    offset = position[None, :, :] - position[:, None, :]
    squared = (offset**2).sum(axis=-1) + SOFTENING**2
    pull = mass / (squared * np.sqrt(squared))
    return (offset * pull[:, :, None]).sum(axis=1)


@xrt.compile
def step(position, velocity, mass, dt):
    velocity = velocity + dt * accelerations(position, mass)
    return position + dt * velocity, velocity


def make_arguments(rng, n):
    return rng.normal(size=(n, 3)), rng.normal(size=(n, 3)), rng.uniform(0.5, 1.5, n) / n, 0.01


if __name__ == "__main__":
    position, velocity, mass, dt = make_arguments(np.random.default_rng(0), 100)
    print("momentum before", mass @ velocity)
    for _ in range(100):
        position, velocity = step(position, velocity, mass, dt)
    print("momentum after ", mass @ velocity)
