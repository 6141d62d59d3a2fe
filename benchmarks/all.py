"""The tables of docs/performance.md, and its chart. Keep the machine otherwise idle."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

HERE = Path(__file__).parent
SIZES = ("small", "medium", "large")
SUITES = {"The race": "workloads", "The second suite": "second", "The held-out suite": "held_out"}
SCRIPTS = (
    "race/models.py",
    "race/precisions.py",
    "race/starts.py",
    "programs.py",
    "everyday.py",
    "overheads.py",
    "writes.py",
    "layers.py",
    "control_flow.py",
    "sweep.py",
    "random_formulas.py",
)


def run(script: str, *arguments: object) -> None:
    # These variables would hold NumPy's OpenBLAS below its best, and Python to compiling on each import.
    held_back = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if name not in held_back}
    print(f"\n== {script}", flush=True)
    subprocess.run([sys.executable, HERE / script, *map(str, arguments)], env=environment, check=True)


def leads(results: dict[str, dict[str, float]]) -> dict[str, list[float]]:
    """For each workload and size, the best peer's time over ours."""
    ours = results["xruntime"]
    peers = [cells for name, cells in results.items() if name != "xruntime"]
    return {
        name: [min(p[cell] for p in peers if cell in p) / ours[cell] for cell in (f"{name}/{s}" for s in SIZES)]
        for name in dict.fromkeys(cell.split("/")[0] for cell in ours)
    }


def draw(suites: dict[str, dict[str, list[float]]], path: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "xruntime"})
    figure, panels = plt.subplots(1, len(suites), figsize=(12, 6), layout="constrained", sharex=True)
    for panel, (title, rows) in zip(panels, suites.items(), strict=True):
        for index, (size, marker) in enumerate(zip(SIZES, "osD", strict=True)):
            panel.scatter([row[index] for row in rows.values()], list(rows), marker=marker, label=size, zorder=2)
        panel.axvline(1, color="black", linewidth=1)
        panel.set(title=title, xscale="log", xlabel="times as fast as the best peer")
        panel.set_xticks([0.5, 1, 2, 4, 8], ["0.5", "1", "2", "4", "8"])
        panel.minorticks_off()
        panel.invert_yaxis()
        panel.grid(color="0.9")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    suites = {}
    with tempfile.TemporaryDirectory() as folder:
        for title, suite in SUITES.items():
            results = Path(folder, f"{suite}.json")
            run("race/race.py", "--suite", HERE / f"race/{suite}.py", "--json", results)
            suites[title] = leads(json.loads(results.read_text()))
    draw(suites, HERE.parent / "docs/images/race.svg")
    for script in SCRIPTS:
        run(script)


if __name__ == "__main__":
    main()
