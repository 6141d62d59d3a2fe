"""The Markdown that the benchmarks print."""

import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

Times = Mapping[str, Mapping[str, float]]  # by contestant, then by cell
TITLES = {
    "jax": "JAX",
    "llama_cpp": "llama.cpp",
    "numba": "Numba",
    "numpy": "NumPy",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "openvino_bf16": "OpenVINO in bfloat16",
    "torch_compile": "torch.compile",
    "xnnpack": "XNNPACK",
}


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints each row as it comes. Floats get three significant digits."""
    print(f"\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(_cell(x) for x in row)} |", flush=True)
    print()


def _cell(x: object) -> str:
    if isinstance(x, float):
        return f"{x:,.0f}" if x >= 99.95 or x == 0 else f"{x:#.3g}"
    return "" if x is None else str(x).replace("|", "\\|")


def geomean(ratios: Collection[float]) -> float:
    return math.prod(ratio ** (1 / len(ratios)) for ratio in ratios)


def summarise(title: str, leads: Mapping[str, float], worst: int = 1) -> None:
    behind = sum(lead < 0.9 for lead in leads.values())
    lowest = "; ".join(f"{leads[name]:.2f}x ({name})" for name in sorted(leads, key=leads.__getitem__)[:worst])
    mean = geomean(leads.values())
    print(f"- {title}: geomean **{mean:.2f}x** over {len(leads):,} cases, {behind} under 0.9x. Worst: {lowest}.")


def race_table(
    header: Sequence[str], cells: Mapping[str, Sequence[str]], times: Times, unheld: Collection[str], file: str | None
) -> dict[str, float]:
    """Prints every contestant's time in each cell, and returns the best peer's over ours: 0 where we have none.

    A cell has two labels. The `unheld` peers are shown, but do not count. `file` gets the leads, by those labels.
    """

    def leads_over(peers: Collection[str]) -> dict[str, float]:
        found = {cell: [times[peer][cell] for peer in peers if cell in times[peer]] for cell in cells}
        return {cell: min(each) / times["xruntime"].get(cell, math.inf) for cell, each in found.items() if each}

    def labelled(leads: dict[str, float]) -> dict[str, float]:
        return {": ".join(cells[cell]): lead for cell, lead in leads.items()}

    peers = [name for name in times if name != "xruntime" and times[name]]
    shown = [*peers, "xruntime"] if "xruntime" in times else peers
    leads = leads_over([peer for peer in peers if peer not in unheld]) if "xruntime" in times else {}
    rows = [
        [*labels, *[times[name].get(cell) for name in shown], f"{leads[cell]:.2f}x" if cell in leads else None]
        for cell, labels in cells.items()
    ]
    table([*header, *[TITLES.get(name, name) + " (not held)" * (name in unheld) for name in shown], "Lead"], rows)
    if leads:
        summarise("Lead over the best peer", labelled(leads))
        if set(unheld) & set(peers):
            summarise("Counting the peers that are not held too", labelled(leads_over(peers)))
    if file:
        nested: dict[str, dict[str, float]] = {}
        for cell, lead in leads.items():
            nested.setdefault(cells[cell][0], {})[cells[cell][1]] = lead
        Path(file).write_text(json.dumps(nested))
    return leads
