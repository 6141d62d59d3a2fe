"""Damaged ONNX files must give a result, or an error that says why: `python -m tests.onnx.fuzz_models FIRST LAST`.

Negative seeds start from ONNX's node tests. With `--compare`, it also lists results that differ from ONNX Runtime's.
Those need a reader, since ONNX Runtime runs many files that have no meaning.
"""

import multiprocessing
import os
import random
import re
import resource
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import numpy as np
import onnxruntime

import xruntime as xrt
from xruntime.flow.loops import Loop

from .models import as_tuple, floats
from .mutations import mutant
from .specimens import onnx_specimens, own_specimens

SECONDS, BYTES = 10, 2**30  # of CPU time for a mutant, and of memory beyond what the process has
PYTHONS_WORDS = re.compile(
    r"to unpack|(tuple|list) index out|NoneType|zip\(\)|not subscriptable|unsupported operand|is not in list|"
    r"by zero|empty (sequence|iterable)|iterable argument is empty|positional argument|cannot convert float|"
    r"too large to|inhomogeneous|can only convert|cannot reshape array"
)


class LongLoopError(Exception):
    """A model may ask for a loop without an end."""


def stop_a_loop(number, frame):
    if any(each.f_code is Loop.__call__.__code__ for each, _ in traceback.walk_stack(frame)):
        raise LongLoopError


def mutant_of(seed):
    rng = random.Random(str(seed))
    with np.errstate(all="ignore"):
        return mutant(rng, *rng.choice(onnx_specimens() if seed < 0 else own_specimens()))


def outcome(path, feed, backend):
    """The results, or None after a proper refusal."""
    try:
        runtime = xrt.Runtime(path, threads=1, backend=backend)
        return as_tuple(runtime(**{x.name: feed[x.name] for x in runtime.inputs if x.name in feed}))
    except xrt.Error as error:
        if PYTHONS_WORDS.search(str(error)):
            raise
    except (MemoryError, LongLoopError):
        pass
    return None


def compare(seed, path, feed, ours):
    """In a process of its own, since ONNX Runtime may crash."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        signal.alarm(SECONDS)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        theirs = onnxruntime.InferenceSession(path, options, enable_fallback=0).run(None, feed)
        for a, b in zip(ours, theirs, strict=True):
            if a.shape != b.shape or not np.allclose(a, b, 1e-2, 1e-2, equal_nan=True):
                print(f"seed {seed} differs: {a.shape} {a.ravel()[:6]}, not {b.shape} {b.ravel()[:6]}", flush=True)
                break
    finally:
        os._exit(0)


def work(seeds, folder, pipe, compares):
    if sys.platform == "linux" and "san" not in os.environ.get("LD_PRELOAD", ""):
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + BYTES, used + BYTES))
    path, backends = Path(folder, "model.onnx"), xrt.backends()
    signal.signal(signal.SIGVTALRM, stop_a_loop)
    for seed in seeds:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.2, 0.2)
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        data, feed = mutant_of(seed)
        path.write_bytes(data)
        try:
            results = outcome(path, feed, backends[seed % len(backends)])
        except Exception as error:
            place = traceback.extract_tb((error.__context__ or error).__traceback__)[-1]
            pipe.send(f"{Path(place.filename).name}:{place.lineno} {error!r}")
            continue
        if compares and results:
            compare(seed, path, feed, results)
        pipe.send("refused" if results is None else "ran")


def fuzz(seeds, *, compares=False):
    """Yields each seed with "ran", "refused" or what went wrong."""
    left, context = list(seeds), multiprocessing.get_context("fork")
    mutant_of(left[0])  # so that the children inherit the specimens
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data").write_bytes(floats(1000).tobytes())
        while left:
            reader, writer = context.Pipe(duplex=False)
            child = context.Process(target=work, args=(left, folder, writer, compares))
            child.start()
            writer.close()
            try:
                while left:
                    verdict = reader.recv()
                    yield left.pop(0), verdict
            except EOFError:
                child.join()
                yield left.pop(0), "too slow" if child.exitcode == -signal.SIGPROF else f"exit {child.exitcode}"
            child.join()


if __name__ == "__main__":
    faults = 0
    for seed, verdict in fuzz(range(int(sys.argv[1]), int(sys.argv[2])), compares="--compare" in sys.argv):
        if verdict not in ("ran", "refused"):
            faults += 1
            print(f"seed {seed}: {verdict}", flush=True)
    sys.exit(faults > 0)
