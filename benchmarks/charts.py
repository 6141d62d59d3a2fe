"""The charts of the two races. Each has a panel for each suite, drawn from the leads that `--json` wrote."""

from pathlib import Path

import matplotlib.pyplot as plt
from tables import geomean

Suites = dict[str, dict[str, dict[str, float]]]  # the lead by suite, workload and size
AXIS = "times as fast as the best peer"

plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "xruntime"})


def _panels(suites: Suites, machine: str) -> tuple[plt.Figure, list[plt.Axes]]:
    heights = [len(rows) + 1 for rows in suites.values()]
    size = (9, 1.2 + 0.25 * sum(heights))
    figure, grid = plt.subplots(
        len(suites), figsize=size, height_ratios=heights, sharex=True, squeeze=False, layout="constrained"
    )
    figure.supxlabel(machine, size="small", color="0.4")
    panels = list(grid[:, 0])
    for panel, (title, rows) in zip(panels, suites.items(), strict=True):
        mean = geomean([lead for row in rows.values() for lead in row.values()])
        panel.set_title(f"{title}: geomean {mean:.2f}x", loc="left", size="medium")
        panel.set_yticks(range(len(rows)), list(rows))
        panel.set_ylim(len(rows) - 0.5, -0.5)
        panel.axvline(1, color="black", linewidth=1)
        panel.grid(color="0.9")
        panel.set_axisbelow(True)
    panels[-1].set_xlabel(AXIS)
    return figure, panels


def _save(figure: plt.Figure, panel: plt.Axes, path: Path) -> None:
    figure.legend(*panel.get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def formulas(suites: Suites, machine: str, path: Path) -> None:
    figure, panels = _panels(suites, machine)
    for panel, rows in zip(panels, suites.values(), strict=True):
        for size, marker in zip(next(iter(rows.values())), "osD", strict=False):
            panel.scatter([row.get(size) for row in rows.values()], range(len(rows)), marker=marker, label=size)
        panel.set_xscale("log")
        panel.set_xticks([0.5, 1, 2, 4, 8, 16], ["0.5", "1", "2", "4", "8", "16"])
        panel.minorticks_off()
    _save(figure, panels[0], path)


def models(suites: Suites, machine: str, path: Path) -> None:
    figure, panels = _panels(suites, machine)
    for panel, rows in zip(panels, suites.values(), strict=True):
        means = [geomean(row.values()) for row in rows.values()]
        panel.barh(range(len(rows)), means, 0.6, color="#8fbbdd", label="geomean of the model")
        points = [(lead, place) for place, row in enumerate(rows.values()) for lead in row.values()]
        panel.scatter(*zip(*points, strict=True), 12, color="#123c5c", label="one size of input")
    _save(figure, panels[0], path)
