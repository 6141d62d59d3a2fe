"""Runs the benchmarks, and writes docs/benchmarks.md and the charts. Keep the machine otherwise idle.

With the names of sections, it runs and replaces only those, and draws only their charts again.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import charts

import xruntime as xrt

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/benchmarks.md"
LEADS = ROOT / "build/benchmarks"  # of each race, for the charts
INTRODUCTION = """# Benchmarks

`make bench` writes this page, and `python benchmarks/all.py NAME` one section of it. [Performance](performance.md) has
the method and a summary. A *lead* is a peer's time divided by xruntime's, so above 1 xruntime is faster. An empty cell
means that a peer cannot run that case.
"""
HELD = (
    'xruntime has `backend="avx2"`, and the peers that have such a switch are held to AVX2 too. ONNX Runtime, XNNPACK, '
    "ncnn and llama.cpp have none, so they use all that the CPU has, and do not count in the column of leads."
)


class Section(NamedTuple):
    title: str
    command: str  # in this folder
    about: str


SECTIONS = {
    "models": Section(
        "Whole models",
        "race/models.py",
        "ONNX models for images, speech and text, on shapes that change with every call. They guided tuning. "
        "Images are about 110 (small), 230 (photo) or 530 (large) pixels a side. A query has about 10 tokens, a "
        "sentence 40 and a passage 230, and a batch is 16 sentences. A language model reads a prompt of about 130 "
        "tokens, or decodes one token after 64, or late, after 1,500.",
    ),
    "other_models": Section(
        "Models never tuned for",
        "race/models.py --suite race/other_models.py",
        "Eight models of other architectures, sizes, batches and exporters, which were first timed after all tuning. "
        "`benchmarks/race/other_models.py` has the shapes of their inputs.",
    ),
    "int8": Section(
        "Text encoders in int8",
        "race/models.py --models encoder --precision int8",
        'xruntime runs the float32 file with `precision="int8"`, and the peers run an int8 file of the same model.',
    ),
    "bfloat16": Section(
        "Text encoders in bfloat16",
        "race/models.py --models encoder --precision bfloat16",
        'xruntime has `precision="bfloat16"`, OpenVINO its bfloat16 mode, and ONNX Runtime stays in float32.',
    ),
    "models_avx2": Section("Whole models on AVX2", "race/models.py --avx2", f"The first suite of models. {HELD}"),
    "precisions": Section(
        "What each precision costs",
        "race/precisions.py",
        "MiniLM and SmolLM2-135M on sentences from Python's reference manual, compared with their float32 results.",
    ),
    "starts": Section(
        "Starting",
        "race/starts.py",
        "The time from opening a model to its first result, in a new process, after the imports.",
    ),
    "formulas": Section(
        "Formulas",
        "race/race.py",
        "Array formulas, on shapes that change with every call. Each time is the better of one thread and all. "
        "Small inputs have up to a few thousand elements, medium ones about 100,000, and large ones about 10 million.",
    ),
    "more_formulas": Section(
        "More formulas",
        "race/race.py --suite race/second.py",
        "Other formulas, dtypes and sizes, timed in the same way. They guided tuning too.",
    ),
    "other_formulas": Section(
        "Formulas never tuned for",
        "race/race.py --suite race/held_out.py",
        "Formulas that did not guide tuning, though it covered work of the same kinds.",
    ),
    "formulas_avx2": Section("Formulas on AVX2", "race/race.py --avx2", f"The first suite of formulas. {HELD}"),
    "everyday": Section(
        "Everyday functions",
        "everyday.py",
        "Thirty NumPy functions with branches, loops and library calls, unchanged under `xrt.compile`, on one thread.",
    ),
    "programs": Section(
        "Example programs",
        "programs.py",
        "The twelve programs of `examples/programs/` on one thread, beside NumPy, JAX and loops written for Numba.",
    ),
    "writes": Section(
        "Writes and windows", "writes.py", "Writes in place and sliding windows under `xrt.compile`, beside NumPy."
    ),
    "layers": Section(
        "Single layers",
        "layers.py",
        "One convolution or pool as an ONNX model, with channels first. GFLOP/s counts the multiplications of the "
        "direct method, so Winograd's may exceed the CPU's peak.",
    ),
    "control_flow": Section(
        "Trees, loops and selection",
        "control_flow.py",
        "Tree ensembles, an LSTM, a detector's selection of boxes and a small loop, as ONNX models.",
    ),
    "overheads": Section(
        "Overheads",
        "overheads.py",
        "What calls, reshapes, planning and the import cost, on `(a + b) * (a + c)` unless a row says otherwise.",
    ),
    "ways_in": Section(
        "Each way in",
        "ways_in.py",
        "One feature through each interface. *Stepwise* is the four XNNPACK-style calls, with a new output array. New "
        "memory is the most by which a first call raised the peak of the process. Ten times the size takes more than "
        "ten times as long where the data no longer fit the second-level caches. A selection, a branch or a loop runs "
        "as Python under `compile`, and its stepwise calls copy the result. A resize holds the result of its first "
        "pass too.",
    ),
    "ops": Section("Each op alone", "sweep.py", "Every op by itself beside NumPy, over dtypes, layouts and sizes."),
    "random": Section("Random graphs", "random_formulas.py", "Seeded random graphs of NumPy's ops, beside NumPy."),
}
CHARTS = {
    "models.svg": (charts.models, ("models", "other_models")),
    "race.svg": (charts.formulas, ("formulas", "other_formulas")),
}


def machine() -> str:
    facts = dict(re.findall(r"^(model name|cpu family)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    cpu = f"{facts['model name']}, family {facts['cpu family']}" if len(facts) == 2 else platform.machine()
    return f"{len(os.sched_getaffinity(0))} cores of {cpu} ({xrt.backends()[0]})"


def measured(name: str) -> str:
    """Runs a section's command, and returns the section."""
    title, command, about = SECTIONS[name]
    # These variables would hold NumPy's OpenBLAS below its best, and Python to compiling on each import.
    held_back = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
    environment = {key: value for key, value in os.environ.items() if key not in held_back}
    is_charted = any(name in sources for _, sources in CHARTS.values())
    arguments = [sys.executable, *command.split(), *["--json", LEADS / f"{name}.json"] * is_charted]
    tables = subprocess.check_output(arguments, cwd=ROOT / "benchmarks", env=environment, text=True)
    versions = ", ".join(f"{package} {version(package)}" for package in ("numpy", "onnxruntime", "openvino"))
    source = f"`python benchmarks/all.py {name}`, on {machine()}, with Python {platform.python_version()}, {versions}."
    return re.sub(r"\n{3,}", "\n\n", f"## {title}\n\n{about}\n\n{tables}\n\n{source}\n")


def replace_section(text: str) -> None:
    earlier = re.split(r"^(?=## )", PAGE.read_text(), flags=re.MULTILINE)[1:] if PAGE.exists() else []
    by_heading = {section.partition("\n")[0]: section.rstrip() + "\n" for section in [*earlier, text]}
    headings = [f"## {section.title}" for section in SECTIONS.values()]
    PAGE.write_text("\n".join([INTRODUCTION, *[by_heading[heading] for heading in headings if heading in by_heading]]))


def draw_charts_of(name: str) -> None:
    for file, (draw, sources) in CHARTS.items():
        if name not in sources:
            continue
        if missing := [source for source in sources if not (LEADS / f"{source}.json").exists()]:
            print(f"{file} is drawn once {missing} has run too")
            continue
        suites = {SECTIONS[source].title: json.loads((LEADS / f"{source}.json").read_text()) for source in sources}
        draw(suites, machine(), PAGE.parent / "images" / file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=f"of {', '.join(SECTIONS)}")
    names, failed = parser.parse_args().sections, []
    if unknown := [name for name in names if name not in SECTIONS]:
        parser.error(f"{unknown} are not among {list(SECTIONS)}")
    LEADS.mkdir(parents=True, exist_ok=True)
    for name in names:
        try:
            text = measured(name)
        except subprocess.CalledProcessError:
            failed.append(name)
            continue
        print(text, flush=True)
        replace_section(text)
        draw_charts_of(name)
    if failed:
        sys.exit(f"these sections failed, and are as they were: {' '.join(failed)}")


if __name__ == "__main__":
    main()
