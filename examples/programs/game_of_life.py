"""Conway's Game of Life on a torus."""

import numpy as np

import xruntime as xrt


@xrt.compile
def generation(board):
    padded = np.pad(board, 1, mode="wrap")
    rows, columns = board.shape
    neighbours = sum(padded[i : i + rows, j : j + columns] for i in range(3) for j in range(3)) - board
    return ((neighbours == 3) | ((board == 1) & (neighbours == 2))).astype(np.uint8)


def make_arguments(rng, n):
    return (rng.integers(0, 2, (n, n), np.uint8),)


if __name__ == "__main__":
    board = np.zeros((6, 6), np.uint8)
    board[:3, :3] = [[0, 1, 0], [0, 0, 1], [1, 1, 1]]
    for _ in range(8):
        board = generation(board)
    print(board)
