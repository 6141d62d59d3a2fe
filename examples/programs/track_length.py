"""Distance along a GPS track, and the speed on each leg."""

import numpy as np

import xruntime as xrt

EARTH_RADIUS_KM = 6371.0


@xrt.compile
def distance_and_speed(latitude, longitude, hours):
    latitude, longitude = np.radians(latitude), np.radians(longitude)
    cosine = np.cos(latitude)
    haversine = np.sin(np.diff(latitude) / 2) ** 2 + cosine[:-1] * cosine[1:] * np.sin(np.diff(longitude) / 2) ** 2
    legs = 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(haversine))
    return np.hstack([0.0, np.cumsum(legs)]), legs / np.diff(hours)


def make_arguments(rng, n):
    latitude, longitude = rng.normal(0, 0.01, (2, n)).cumsum(axis=1)
    return 48 + latitude, 11 + longitude, rng.uniform(0.01, 0.02, n).cumsum()


if __name__ == "__main__":
    distance, speed = distance_and_speed(*make_arguments(np.random.default_rng(0), 500))
    print(f"{distance[-1]:.0f} km, at up to {speed.max():.0f} km/h")
