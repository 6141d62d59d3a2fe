"""Fits the kernels' polynomials and prints their header.

python tools/fit_polynomials.py | clang-format > native/kernels/math/coefficients.h
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from mpmath import mp

mp.prec = 256
POINTS = 400
Function = Callable[[Any], Any]


class Fit(NamedTuple):
    """A polynomial P. A pair holds the values for float and for double."""

    name: str
    formula: str
    target: Function
    weight: Function  # turns an error of P into the error that matters
    terms: tuple[int, int]
    low: float
    high: tuple[float, float]


def odd(name: str, formula: str, f: Function, terms: tuple[int, int], high: float) -> Fit:
    """f(x) = x + x^3 P(x^2), for x up to `high`."""

    def ratio(z: Any) -> Any:
        return f(mp.sqrt(z)) / mp.sqrt(z)

    return Fit(name, formula, lambda z: (ratio(z) - 1) / z, lambda z: z / ratio(z), terms, 0, (high**2,) * 2)


def erfc_target(centered: Any) -> Any:
    t = centered + 0.5
    x = 3 * t / (1 - t)
    return ((1 + 2 * x) * mp.erfc(x) * mp.exp(x * x) - 1) / t


# fmt: off
FITS = [
    Fit("Exp", "exp(x) = 1 + x P(x)",
        lambda x: mp.expm1(x) / x, lambda x: x / mp.exp(x), (5, 11), -0.3467, (0.3467, 0.3467)),
    Fit("Exp2", "2^x = 1 + x P(x)",
        lambda x: (2**x - 1) / x, lambda x: x / 2**x, (5, 11), -0.5, (0.5, 0.5)),
    Fit("Expm1", "expm1(x) = x + x^2 P(x)",
        lambda x: (mp.expm1(x) - x) / x**2, lambda x: x**2 / mp.expm1(x), (5, 10), -0.3467, (0.3467, 0.3467)),
    odd("Log", "2 atanh(x) = 2x + x^3 P(x^2)", lambda x: 2 * mp.atanh(x) - x, (3, 7), 0.2),
    odd("LogWide", "The same, up to x = 1/3", lambda x: 2 * mp.atanh(x) - x, (4, 10), 1 / 3),
    Fit("LogTail", "atanh(x) = x + x^3 / 3 + x^5 P(x^2)",
        lambda z: (mp.atanh(z**0.5) / z**0.5 - 1 - z / 3) / z**2, lambda z: z**2, (3, 7), 0, (0.04, 0.04)),
    Fit("Cbrt", "cbrt(x) = P(x), to a third of the digits",
        mp.cbrt, lambda x: 1 / mp.cbrt(x), (3, 6), 0.75, (1.5, 1.5)),
    odd("Sin", "sin(x) = x + x^3 P(x^2)", mp.sin, (4, 8), 1.577),
    odd("Cot", "x cot(x) = 1 + x^2 P(x^2)", lambda x: x * x * mp.cot(x), (4, 9), 0.792),
    odd("Asin", "asin(x) = x + x^3 P(x^2)", mp.asin, (5, 12), 0.5),
    odd("Atan", "atan(x) = x + x^3 P(x^2)", mp.atan, (8, 19), 1),
    Fit("Erf", "erfc(x) = (1 - (x + x P(x)) / 4)^4",
        lambda x: 4 * (1 - mp.erfc(x) ** 0.25) / x - 1, lambda x: x * mp.erfc(x) ** 0.75 / mp.erf(x),
        (11, 25), 0, (4, 6)),
    Fit("Erfc", "erfc(x) (1 + 2x) exp(x^2) = 1 + t P(t - 1/2), t = x / (x + 3)",
        erfc_target, lambda centered: centered + 0.5, (10, 22), -0.5, (0.275, 0.402)),
    # gelu multiplies it by x, and must be as accurate as the form with erf that it replaces.
    Fit("NormalTail", "erfc(x / sqrt(2)) / 2 = P(x)^4",
        lambda x: mp.ncdf(-x) ** 0.25, lambda x: 4 * (1 + x) * mp.ncdf(-x) ** 0.75, (11, 26), 0, (5.5, 8.3)),
]
# fmt: on


def minimax(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Lawson's algorithm: least squares, reweighted by the error until that is level."""
    weights = np.ones(len(values))
    for _ in range(200):
        root = np.sqrt(weights)
        solution = np.linalg.lstsq((basis * root).T, values * root)[0]
        weights *= abs(solution @ basis - values)
        weights = weights / weights.max() + 1e-12
    return np.asarray(solution)


def solve(fit: Fit, terms: int, high: float, dtype: type[np.floating]) -> tuple[list[Any], float]:
    """Rounds the coefficients from the lowest up, so that the rest can make up for each."""
    nodes = (1 - np.cos(np.pi * (np.arange(POINTS) + 0.5) / POINTS)) / 2
    xs = np.array([mp.mpf(x) for x in fit.low + (high - fit.low) * nodes])
    weights = np.array([fit.weight(x) for x in xs])
    # A polynomial is a row of its weighted values, then its coefficients.
    monomials = [np.append(weights * xs**power, np.eye(terms)[power]) for power in range(terms)]
    error = np.append(-weights * [fit.target(x) for x in xs], np.zeros(terms))
    basis: list[np.ndarray] = []
    for row in reversed(monomials):
        for other in basis:
            row = row - other * (other[:POINTS] @ row[:POINTS])
        basis.append(row / mp.sqrt(row[:POINTS] @ row[:POINTS]))
        error -= basis[-1] * (basis[-1][:POINTS] @ error[:POINTS])
    for power in range(terms):
        free = np.array(basis[: terms - power])
        error -= minimax(free[:, :POINTS].astype(float), error[:POINTS].astype(float)) @ free
        exact = error[POINTS + power]
        error += monomials[power] * (float(dtype(exact)) - exact)
    return [dtype(c) for c in error[POINTS:]], float(max(abs(error[:POINTS])) / float(np.finfo(dtype).eps))


def pieces(value: Any, widths: list[int], dtype: type[np.floating]) -> list[Any]:
    """Numbers with so many significant bits, whose sum is close to `value`."""
    result = []
    for width in widths:
        result.append(dtype(mp.fadd(value, 0, prec=width)))
        value = value - float(result[-1])
    return result


def show(name: str, comment: str, singles: list[Any], doubles: list[Any]) -> None:
    print(f"\n// {comment}")
    print(f"template <class T> inline constexpr T k{name}[] = {{{', '.join(map(str, doubles))}}};")
    if singles:
        print(f"template <> inline constexpr float k{name}<float>[] = {{{'F, '.join(map(str, singles))}F}};")


def main() -> None:
    print("// Written by tools/fit_polynomials.py. Coefficients run from the lowest power up.")
    print("#pragma once\n\nnamespace xrt::XRT_ISA::math {")
    for fit in FITS:
        singles, single_error = solve(fit, fit.terms[0], fit.high[0], np.float32)
        doubles, double_error = solve(fit, fit.terms[1], fit.high[1], np.float64)
        show(fit.name, f"{fit.formula}. Off by {single_error:.2g} and {double_error:.2g} eps.", singles, doubles)
    for name, comment, value, single_widths, double_widths in [
        ("Ln2Pieces", "The first piece times an exponent is exact.", mp.ln2, [15, 24], [41, 53]),
        ("PiPieces", "For fused multiply-adds.", mp.pi, [24] * 3, [53] * 3),
        ("PiShortPieces", "All but the last, times 20 bits, are exact.", mp.pi, [], [33, 33, 33, 53]),
    ]:
        show(name, comment, pieces(value, single_widths, np.float32), pieces(value, double_widths, np.float64))
    print("\n}  // namespace xrt::XRT_ISA::math")


if __name__ == "__main__":
    main()
