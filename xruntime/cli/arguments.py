"""The options of the commands. Each is named after the parameter that takes it, so a signature declares them."""

from __future__ import annotations

import argparse
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from xruntime.backends import PRECISIONS
from xruntime.cli.failures import MalformedCommandError

Command = Callable[..., None]


def _at_least(kind: Callable[[str], float], least: int) -> Callable[[str], float]:
    def convert(text: str) -> float:
        if not (value := kind(text)) >= least:
            raise argparse.ArgumentTypeError(f"{text} is not at least {least}")
        return value

    convert.__name__ = kind.__name__  # for argparse's message
    return convert


def _option(text: str, short: str = "", **settings: Any) -> tuple[str, dict[str, Any]]:
    return short, {"help": text, **settings}


_COUNT, _AMOUNT, _SWITCH = _at_least(int, 1), _at_least(float, 0), argparse.BooleanOptionalAction
_OPTIONS = {
    "shape": _option(
        "for inputs that no file gives: 2x128 for all that it fits, INPUT=2x128 for one, or AXIS=128",
        "-s",
        action="append",
    ),
    "keep": _option("also output this value of the model", "-k", action="append", metavar="NAME"),
    "output": _option("a .npz or .npy to write", "-o", type=Path, metavar="FILE"),
    "backend": _option("a kernel set, or reference (default: the best)"),
    "threads": _option("(default: the usable cores)", "-t", type=_COUNT),
    "fuse": _option("fuse ops into steps", action=_SWITCH),
    "precision": _option("narrow the weights: %(choices)s", choices=PRECISIONS, metavar="TYPE"),
    "nan_check": _option("stop at the first NaN, and say where it is", action="store_true"),
    "plan": _option("list every step", action=_SWITCH),
    "graph": _option("draw the steps and their fused ops", type=Path, metavar="FILE.svg"),
    "arena": _option("draw the arena over time", type=Path, metavar="FILE.svg"),
    "seconds": _option("how long to time each case (default: %(default)s)", type=_AMOUNT),
    "against": _option("what to compare with: onnxruntime or reference", metavar="PEER"),
    "tolerance": _option("relative to an output's largest value (default: 1e-4, or 1e-2 for float16)", type=_AMOUNT),
    "repeat": _option("how many calls to time (default: %(default)s)", type=_COUNT),
    "top": _option("list only this many steps, slowest first", type=_COUNT),
    "trace": _option("write a Chrome trace", type=Path, metavar="FILE.json"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise MalformedCommandError(f"{message} (see --help)")


def dispatch(commands: Sequence[Command], version: str, arguments: Sequence[str]) -> None:
    by_name = {command.__name__: command for command in commands}
    if arguments and arguments[0] in by_name:
        command = by_name[arguments[0]]
        # A subparser would not let files follow options.
        command(**vars(_parser_of(command).parse_intermixed_args(arguments[1:])))
        return
    parser = _Parser("xruntime", description="Inspect, run, check and time ONNX models.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=version)
    listed = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, command in by_name.items():
        listed.add_parser(name, help=(command.__doc__ or "").partition("\n")[0])
    parser.parse_args(arguments)
    parser.print_help()


def _parser_of(command: Command) -> _Parser:
    parser = _Parser(f"xruntime {command.__name__}", description=command.__doc__, allow_abbrev=False)
    parser.add_argument("path", metavar="MODEL", type=Path, help="an ONNX file")
    parser.add_argument("files", metavar="INPUTS", nargs="*", default=[], help="FILE.npz, FILE.npy or NAME=FILE.npy")
    for name, parameter in list(inspect.signature(command).parameters.items())[2:]:
        short, settings = _OPTIONS[name]
        flags = filter(None, [short, "--" + name.replace("_", "-")])
        parser.add_argument(*flags, default=parameter.default, **settings)
    return parser
