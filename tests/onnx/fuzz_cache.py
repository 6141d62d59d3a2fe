"""Whatever befalls a cache's files, results stay right: `python -m tests.onnx.fuzz_cache FIRST LAST`."""

import logging
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import xruntime as xrt

from .mutations import changed_bytes
from .specimens import own_specimens


def exchanged(rng, data):
    """With two pieces in each other's place."""
    size = rng.choice([4, 8, 64, 512, 4096])
    pieces = [data[start : start + size] for start in range(0, len(data), size)] or [b""]
    a, b = rng.choices(range(len(pieces)), k=2)
    pieces[a], pieces[b] = pieces[b], pieces[a]
    return b"".join(pieces)


def with_a_stuck_bit(rng, data):
    """The same bit is flipped in two words that lie close, where a plain sum may not change."""
    changed, place, bit = bytearray(data), rng.randrange(len(data) + 1), 1 << rng.randrange(8)
    for each in (place, place + 8 * rng.randrange(1, 9)):
        if each < len(data):
            changed[each] ^= bit
    return bytes(changed)


def damage(rng, path, others):
    """The others are files of this entry, and of one for a model that differs only in its weights."""
    data, other, how = path.read_bytes(), rng.choice(others), rng.randrange(8)
    theirs, cut = other.read_bytes(), rng.randrange(len(data) + 1)
    if how == 0 and other.name not in os.listdir(path.parent):
        path.with_name(other.name).write_bytes(theirs)
        return
    path.unlink()  # never in place, since an earlier runtime may still have it mapped
    if how < 2:
        rng.choice([lambda: None, path.mkdir, lambda: path.symlink_to(path.name)])()
    elif how < 5:
        path.write_bytes([changed_bytes, exchanged, with_a_stuck_bit][how - 2](rng, data))
    else:
        path.write_bytes([data[: rng.choice([0, cut, cut & -4096])], theirs, data[:cut] + theirs[cut:]][how - 5])


def files_in(folder):
    return sorted((path for path in folder.glob("*/*") if path.is_file()), key=lambda x: (x.suffix == ".plan", x.name))


def fuzz(seed, rounds=4):
    rng = random.Random(seed)
    original, arrays = own_specimens()[seed % len(own_specimens())]
    model = onnx.ModelProto.FromString(original.SerializeToString())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx.save(model, folder / "ours.onnx")
        for tensor in model.graph.initializer:
            if tensor.data_type == tensor.FLOAT:
                tensor.raw_data = (onnx.numpy_helper.to_array(tensor) * np.float32(2)).tobytes()
        onnx.save(model, folder / "other.onnx")
        for each in ("ours", "other"):
            xrt.Runtime(folder / f"{each}.onnx", cache=folder / each, threads=1)(*arrays)
        expected = xrt.Runtime(folder / "ours.onnx", threads=1)(*arrays)
        for _ in range(rounds):
            cache = shutil.copytree(folder / "ours", folder / "damaged")
            for _ in range(rng.randrange(1, 4)):
                if files := files_in(cache):
                    damage(rng, rng.choice(files), files_in(folder / "ours") + files_in(folder / "other"))
            for _ in range(2):  # the second start reads what the first has repaired
                results = xrt.Runtime(folder / "ours.onnx", cache=cache, threads=1)(*arrays)
                np.testing.assert_equal(results, expected, f"seed {seed}")
            shutil.rmtree(cache)


if __name__ == "__main__":
    logging.getLogger("xruntime").setLevel(logging.ERROR)
    for number in range(int(sys.argv[1]), int(sys.argv[2])):
        fuzz(number)
