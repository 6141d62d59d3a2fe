"""Black-Scholes prices for a book of European options."""

import math

import numpy as np

import xruntime as xrt


def normal_cdf(d):
    """Abramowitz and Stegun's polynomial, good to seven places."""
    k = 1.0 / (1.0 + 0.2316419 * np.abs(d))
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = np.exp(-0.5 * d * d) / math.sqrt(2 * math.pi) * series
    return np.where(d > 0, 1.0 - tail, tail)


@xrt.compile
def black_scholes(spot, strike, years, rate, volatility):
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    discounted = strike * np.exp(-rate * years)
    call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
    return call, call - spot + discounted


def make_arguments(rng, n):
    return rng.uniform(50, 150, n), rng.uniform(50, 150, n), rng.uniform(0.1, 5, n), 0.02, 0.3


if __name__ == "__main__":
    calls, puts = black_scholes(*make_arguments(np.random.default_rng(0), 4))
    print("calls", calls.round(2), "puts", puts.round(2))
