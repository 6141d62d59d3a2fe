"""The unit normal of each triangle of a mesh, and the area of the whole."""

import numpy as np

import xruntime as xrt


@xrt.compile
def normals_and_area(vertices, faces):
    a, b, c = vertices[faces[:, 0]], vertices[faces[:, 1]], vertices[faces[:, 2]]
    normals = np.cross(b - a, c - a)
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    return normals / np.maximum(lengths, 1e-12), lengths.sum() / 2


def make_arguments(rng, n):
    return rng.normal(size=(n, 3)), (np.arange(2 * n)[:, None] // 2 + np.array([0, 1, 2]) * rng.integers(1, 3)) % n


if __name__ == "__main__":
    corners = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])
    normals, area = normals_and_area(corners, np.array([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]))
    print(normals.round(2), f"area {area:.3f}")
