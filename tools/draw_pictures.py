"""Draws docs/images/graph.svg and docs/images/arena.svg, of one transformer layer written in NumPy."""

from pathlib import Path

import numpy as np

import xruntime as xrt

WIDTH, HEADS = 256, 4


def weight(*shape):
    return xrt.constant(np.zeros(shape, np.float32))


WQ, WK, WV, WO = (weight(WIDTH, WIDTH) for _ in range(4))
UP, DOWN, BIAS = weight(WIDTH, 4 * WIDTH), weight(4 * WIDTH, WIDTH), weight(4 * WIDTH)


def normalize(x):
    d = x - x.mean(axis=-1, keepdims=True)
    return d / np.sqrt((d * d).mean(axis=-1, keepdims=True) + 1e-5)


def heads(x):
    return x.reshape(len(x), -1, HEADS, WIDTH // HEADS).swapaxes(1, 2)


@xrt.compile
def layer(tokens):
    q = tokens @ WQ
    k = tokens @ WK
    v = tokens @ WV
    scores = heads(q) @ heads(k).mT / 8
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    context = powers / powers.sum(axis=-1, keepdims=True) @ heads(v)
    mixed = context.swapaxes(1, 2).reshape(tokens.shape) @ WO
    normed = normalize(tokens + mixed)
    hidden = np.maximum(normed @ UP + BIAS, 0)
    return normed + hidden @ DOWN


if __name__ == "__main__":
    images = Path(__file__).parent.parent / "docs" / "images"
    example = np.zeros((2, 64, WIDTH), np.float32)
    layer.draw_graph(example).save(images / "graph.svg")
    layer.draw_arena(example).save(images / "arena.svg")
