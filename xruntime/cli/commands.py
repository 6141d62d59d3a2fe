"""The commands and their options."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option, Typer

import xruntime
from xruntime.cli.array_files import archive_keys, check_destination, write_outputs
from xruntime.cli.bench import run_bench
from xruntime.cli.display import show, show_arrays, show_table
from xruntime.cli.failures import UsageError
from xruntime.cli.model import Model, declaration
from xruntime.insight.text import printable

app = Typer(
    add_completion=False, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="An ONNX file.", show_default=False)]
Files = Annotated[
    list[str] | None,
    Argument(metavar="INPUTS", help="Arrays, as FILE.npz, FILE.npy or NAME=FILE.npy.", show_default=False),
]
Shapes = Annotated[
    list[str] | None,
    Option(
        "--shape",
        "-s",
        metavar="SHAPE",
        help="For inputs that no file gives: 2x128 for all that it fits, INPUT=2x128 for one, or AXIS=128.",
    ),
]
Keep = Annotated[list[str] | None, Option("--keep", "-k", metavar="NAME", help="Also output this value of the model.")]
Backend = Annotated[str | None, Option(help="A kernel set, or reference.", show_default="the best")]
Threads = Annotated[int | None, Option("--threads", "-t", min=1, show_default="the usable cores")]
Fuse = Annotated[bool, Option(help="Fuse ops into steps.")]


@app.callback(invoke_without_command=True)
def start(context: Context, version: Annotated[bool, Option("--version", help="Show the version.")] = False) -> None:
    """Inspect, run and time ONNX models."""
    if version:
        show(f"xruntime {xruntime.__version__} ({', '.join(xruntime.backends())})")
        raise Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


@app.command()
def inspect(
    path: ModelPath,
    files: Files = None,
    shape: Shapes = None,
    plan: Annotated[bool, Option(help="List every step.")] = True,
    graph: Annotated[Path | None, Option(metavar="FILE.svg", help="Draw the steps and their fused ops.")] = None,
    arena: Annotated[Path | None, Option(metavar="FILE.svg", help="Draw the arena over time.")] = None,
    keep: Keep = None,
    backend: Backend = None,
    fuse: Fuse = True,
) -> None:
    """Show a model's inputs and its plan, or all that it needs and xruntime lacks."""
    _check_report_paths(graph, arena)
    model = Model(path, files, graph, arena, keep=keep or (), backend=backend, fuse=fuse)
    arrays = model.one_call(shape)
    rows = [(str(slot.name), declaration(slot), str(x.shape)) for slot, x in zip(model.inputs, arrays, strict=True)]
    show_table(("input", "declared", "planned for"), rows)
    try:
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


@app.command()
def run(
    path: ModelPath,
    files: Files = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="A .npz or .npy to write.")] = None,
    shape: Shapes = None,
    keep: Keep = None,
    nan_check: Annotated[bool, Option("--nan-check", help="Stop at the first NaN, and say where it is.")] = False,
    backend: Backend = None,
    threads: Threads = None,
    fuse: Fuse = True,
) -> None:
    """Run a model on arrays from files, summarise its outputs, and save them."""
    model = Model(
        path, files, output, keep=keep or (), backend=backend, threads=threads, fuse=fuse, nan_check=nan_check
    )
    names = model.runtime.output_names
    if output:
        check_destination(output, names)
    if model.missing and not shape:
        needed = ", ".join(f"{slot} {declaration(slot)}" for slot in model.missing)
        raise UsageError(f"no array for {needed}; give FILE.npz or NAME=FILE.npy, or --shape for made-up data")
    results = model.runtime(*model.one_call(shape))
    outputs = dict(zip(names, results if len(names) > 1 else [results], strict=True))
    if output:
        write_outputs(output, outputs)
    _mention_sample_inputs(model)
    show_arrays(outputs)
    if output:
        _wrote(output)
        for name, key in archive_keys(names).items():
            if output.suffix == ".npz" and key != name:
                show(f"{name!r} is saved as {key!r}")


@app.command()
def bench(
    path: ModelPath,
    files: Files = None,
    shape: Shapes = None,
    seconds: Annotated[float, Option(min=0, help="How long to time each case.")] = 0.5,
    backend: Backend = None,
    threads: Threads = None,
    fuse: Fuse = True,
) -> None:
    """Time a model over a range of shapes.

    In --shape, 8..512 stands for 8, 16, ..., 512, as in 1x8..512, and AXIS=1,3,8 lists sizes.
    """
    model = Model(path, files, backend=backend, threads=threads, fuse=fuse)
    cases = model.cases(shape, sweep=True)
    if files:
        _mention_sample_inputs(model)
    run_bench(model, cases, seconds)


@app.command()
def profile(
    path: ModelPath,
    files: Files = None,
    shape: Shapes = None,
    repeat: Annotated[int, Option(min=1, help="How many calls to time.")] = 10,
    top: Annotated[int | None, Option(min=1, help="List only this many steps, slowest first.")] = None,
    trace: Annotated[Path | None, Option(metavar="FILE.json", help="Write a Chrome trace.")] = None,
    backend: Backend = None,
    threads: Threads = None,
    fuse: Fuse = True,
) -> None:
    """Time each step of a model, with its GB/s and GFLOP/s."""
    _check_report_paths(trace)
    model = Model(path, files, trace, backend=backend, threads=threads, fuse=fuse)
    arrays = model.one_call(shape)
    timed = model.runtime.profile(*arrays, repeat=repeat)
    if files:
        _mention_sample_inputs(model)
    show(f"input shapes {', '.join(dict.fromkeys(str(array.shape) for array in arrays))}\n{timed.table(top)}")
    if trace:
        timed.save_chrome_trace(trace)
        _wrote(trace)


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
