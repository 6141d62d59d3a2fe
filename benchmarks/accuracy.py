"""Measures each inexact function's worst error, and writes docs/accuracy.md."""

import argparse
import platform
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

from precision import FUNCTIONS, worst_errors  # noqa: E402
from support import FLOATS  # noqa: E402

import xruntime as xrt  # noqa: E402

PAGE = """\
# Accuracy

Arithmetic, `sqrt`, comparisons, rounding, integer ops and in-range casts give NumPy's bits. The functions below are
within 4 ULP (units in the last place). The table has the worst error found for each, on any native backend.

{table}

An error marked * is in units of one ULP or `eps * |x|`, whichever is larger: that is the bound for activations, whose
results vanish far faster than their inputs. For `logaddexp` and `logaddexp2` the second unit is `eps` times the size of
the two terms that they add, which cancel near 0 in NumPy too.

## How it is measured

```sh
python benchmarks/accuracy.py --points {points}
```

Each cell covers about {points:,} seeded points and every special value: random bit patterns, the edges of overflow and
underflow, multiples of pi/2, and ordinary sizes. The exact values come from the C library's `long double` functions. A
wrong NaN or infinity counts as an infinite error, and so does a zero of the wrong sign in a row without *. The points
are a sample, so the true worst case may be a little higher. `tests/ops/test_accuracy.py` holds fewer of them to 4 ULP.

Measured on {machine}, backends {backends}.
"""


def row(source: str, backends: list[str], points: int) -> str:
    mark = "*" if FUNCTIONS[source].slack else ""
    worst = [max(error for error, _ in worst_errors(source, dtype, backends, points).values()) for dtype in FLOATS]
    return f"| `{source.replace('xp.', '')}` | {' | '.join(f'{error:.2f}{mark}' for error in worst)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=600_000, help="for each function and dtype")
    points = parser.parse_args().points
    backends = [name for name in xrt.backends() if name != "reference"]
    lines = [f"| Function | {' | '.join(map(str, FLOATS))} |", "| --- | ---: | ---: | ---: |"]
    for source in FUNCTIONS:
        lines.append(row(source, backends, points))
        print(lines[-1], flush=True)
    page = PAGE.format(table="\n".join(lines), points=points, machine=platform.machine(), backends=", ".join(backends))
    (ROOT / "docs" / "accuracy.md").write_text(page)


if __name__ == "__main__":
    main()
