"""A classifier's loss, and its gradient with respect to the logits."""

import numpy as np

import xruntime as xrt


@xrt.compile
def loss_and_gradient(logits, labels):
    shifted = logits - logits.max(axis=1, keepdims=True)
    log_probabilities = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    loss = -log_probabilities[np.arange(len(labels)), labels].mean()
    is_label = labels[:, None] == np.arange(logits.shape[1])
    return loss, (np.exp(log_probabilities) - is_label) / len(labels)


def make_arguments(rng, n):
    return rng.normal(size=(n, 100)).astype(np.float32), rng.integers(0, 100, n)


if __name__ == "__main__":
    logits, labels = make_arguments(np.random.default_rng(0), 64)
    for _ in range(4):
        loss, gradient = loss_and_gradient(logits, labels)
        logits -= 100 * gradient
        print(f"loss {loss:.3f}")
