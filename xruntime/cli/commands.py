"""The commands. `arguments.py` describes the option behind each of their parameters."""

from pathlib import Path

import xruntime
from xruntime.cli.array_files import archive_keys, check_destination, write_outputs
from xruntime.cli.bench import run_bench
from xruntime.cli.display import show, show_arrays, show_table, working
from xruntime.cli.failures import UsageError
from xruntime.cli.model import Model, declaration
from xruntime.cli.peers import as_array, default_peer
from xruntime.insight.text import printable


def inspect(
    path: Path,
    files: list[str],
    shape: list[str] | None = None,
    plan: bool = True,
    graph: Path | None = None,
    arena: Path | None = None,
    keep: list[str] | None = None,
    backend: str | None = None,
    fuse: bool = True,
    precision: str | None = None,
) -> None:
    """Show a model's inputs and its plan, or all that it needs and xruntime lacks."""
    _check_report_paths(graph, arena)
    model = Model(path, files, graph, arena, keep=keep or (), backend=backend, fuse=fuse, precision=precision)
    arrays = model.one_call(shape)
    rows = [(str(slot.name), declaration(slot), str(x.shape)) for slot, x in zip(model.inputs, arrays, strict=True)]
    show_table(("input", "declared", "planned for"), rows)
    try:
        with working("Planning"):
            explanation = model.runtime.explain(*arrays)
    except xruntime.ShapeError as error:
        raise UsageError(
            f"these inputs do not suit the model; choose others with --shape, or give files: {error}"
        ) from None
    show("\n" + (explanation if plan else explanation.partition("\n\nstep ")[0]))
    for destination, draw in ((graph, model.runtime.draw_graph), (arena, model.runtime.draw_arena)):
        if destination:
            draw(*arrays).save(destination)
            _wrote(destination)


def run(
    path: Path,
    files: list[str],
    output: Path | None = None,
    shape: list[str] | None = None,
    keep: list[str] | None = None,
    nan_check: bool = False,
    backend: str | None = None,
    threads: int | None = None,
    fuse: bool = True,
    precision: str | None = None,
) -> None:
    """Run a model on arrays from files, summarise its outputs, and save them."""
    model = Model(
        path,
        files,
        output,
        keep=keep or (),
        backend=backend,
        threads=threads,
        fuse=fuse,
        precision=precision,
        nan_check=nan_check,
    )
    names = model.runtime.output_names
    if output:
        check_destination(output, names)
    if model.missing and not shape:
        needed = ", ".join(f"{slot} {declaration(slot)}" for slot in model.missing)
        raise UsageError(f"no array for {needed}; give FILE.npz or NAME=FILE.npy, or --shape for made-up data")
    with working("Running"):
        results = model.runtime(*model.one_call(shape))
    outputs = dict(zip(names, map(as_array, results if len(names) > 1 else [results]), strict=True))
    if output:
        write_outputs(output, outputs)
    _mention_sample_inputs(model)
    show_arrays(outputs)
    if output:
        _wrote(output)
        for name, key in archive_keys(names).items():
            if output.suffix == ".npz" and key != name:
                show(f"{name!r} is saved as {key!r}")


def bench(
    path: Path,
    files: list[str],
    shape: list[str] | None = None,
    seconds: float = 0.5,
    against: str | None = None,
    backend: str | None = None,
    threads: int | None = None,
    fuse: bool = True,
    precision: str | None = None,
) -> None:
    """Time a model over a range of shapes.

    In --shape, 8..512 stands for 8, 16, ..., 512, as in 1x8..512, and AXIS=1,3,8 lists sizes.
    """
    model = Model(path, files, backend=backend, threads=threads, fuse=fuse, precision=precision)
    cases = model.cases(shape, sweep=True)
    if files:
        _mention_sample_inputs(model)
    run_bench(model, cases, seconds, against)


def check(
    path: Path,
    files: list[str],
    shape: list[str] | None = None,
    against: str | None = None,
    tolerance: float | None = None,
    backend: str | None = None,
    threads: int | None = None,
    fuse: bool = True,
    precision: str | None = None,
) -> None:
    """Compare a model's outputs with another runtime's, and name the first node that differs.

    That is ONNX Runtime if it is installed. With --precision, it shows what that costs in accuracy.
    """
    from xruntime.cli.check import run_check

    model = Model(path, files, backend=backend, threads=threads, fuse=fuse, precision=precision)
    _mention_sample_inputs(model)
    run_check(model, model.one_call(shape), against or default_peer(), tolerance)


def profile(
    path: Path,
    files: list[str],
    shape: list[str] | None = None,
    repeat: int = 10,
    top: int | None = None,
    trace: Path | None = None,
    backend: str | None = None,
    threads: int | None = None,
    fuse: bool = True,
    precision: str | None = None,
) -> None:
    """Time each step of a model, with its GB/s and GFLOP/s."""
    _check_report_paths(trace)
    model = Model(path, files, trace, backend=backend, threads=threads, fuse=fuse, precision=precision)
    arrays = model.one_call(shape)
    with working("Timing"):
        timed = model.runtime.profile(*arrays, repeat=repeat)
    if files:
        _mention_sample_inputs(model)
    show(f"input shapes {', '.join(dict.fromkeys(str(array.shape) for array in arrays))}\n{timed.table(top)}")
    if trace:
        timed.save_chrome_trace(trace)
        _wrote(trace)


COMMANDS = (inspect, run, check, bench, profile)


def _check_report_paths(*paths: Path | None) -> None:
    """An option that is mistaken for a flag takes the input after it as the file to write."""
    for path in paths:
        if path and path.suffix.lower() in (".onnx", ".npy", ".npz"):
            raise UsageError(f"{path} is named like an input; --graph and --arena write a .svg, and --trace a .json")


def _mention_sample_inputs(model: Model) -> None:
    if model.missing:
        show(f"made-up data for {', '.join(map(str, model.missing))}\n")


def _wrote(path: Path) -> None:
    show(f"wrote {printable(str(path))}")
