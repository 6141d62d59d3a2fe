"""A photograph made ready for a vision model: cropped, scaled, normalised, and channels first."""

import numpy as np

import xruntime as xrt

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)


@xrt.compile
def prepare(image):
    height, width, _ = image.shape
    side = min(height, width)
    top, left = (height - side) // 2, (width - side) // 2
    square = image[top : top + side, left : left + side].astype(np.float32) / 255
    return np.ascontiguousarray(((square - MEAN) / STD).transpose(2, 0, 1))


def make_arguments(rng, n):
    return (rng.integers(0, 256, (n, n * 4 // 3, 3), np.uint8),)


if __name__ == "__main__":
    for height in (240, 480):
        (image,) = make_arguments(np.random.default_rng(0), height)
        print(image.shape, "->", prepare(image).shape)
