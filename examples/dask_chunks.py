"""Maps one compiled function over ragged chunks on a Dask cluster of processes.

Needs `pip install dask distributed`. For other machines, give `Client` your scheduler's address.
"""

import operator

import numpy as np
from distributed import Client, LocalCluster

import xruntime as xrt


# One thread a call: Dask already keeps every core busy.
@xrt.compile(threads=1)
def outlier_scores(readings):
    """For each sensor (a row), how many standard deviations its worst reading lies from its mean."""
    centred = readings - readings.mean(axis=1, keepdims=True)
    return np.abs(centred).max(axis=1) / np.sqrt((centred * centred).mean(axis=1))


def make_chunks(count=24):
    rng = np.random.default_rng(0)
    return [rng.standard_normal((rng.integers(0, 200), rng.integers(2, 500)), np.float32) for _ in range(count)]


def score_on_cluster(chunks):
    options = {"n_workers": 2, "threads_per_worker": 2, "processes": True}
    with LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster, Client(cluster) as client:
        # Sent once, each worker traces it once. As a task's own function it would be unpickled for every chunk.
        function = client.scatter(outlier_scores, broadcast=True, hash=False)
        return client.gather([client.submit(operator.call, function, chunk) for chunk in client.scatter(chunks)])


if __name__ == "__main__":
    scores = np.concatenate(score_on_cluster(make_chunks()))
    print(f"{len(scores)} sensors, of which {(scores > 4).sum()} had a reading over 4 standard deviations out")
