"""The example programs under `jax.jit`. Most run as written, with `jax.numpy` for `np`.

JAX's arrays cannot be written to, so the three that write are restated. In its favour, each keeps one shape.
"""

import types
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)


def heat_stencil(u: Any, alpha: float) -> Any:
    return u.at[1:-1, 1:-1].add(alpha * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]))


def feature_scaling(table: Any) -> Any:
    filled = jnp.where(jnp.isnan(table), jnp.nanmean(table, axis=0), table)
    scale = filled.std(axis=0)
    return jnp.clip((filled - filled.mean(axis=0)) / jnp.where(scale == 0, 1, scale), -3.0, 3.0)


@jax.jit
def adam_step(weights: Any, gradient: Any, mean: Any, variance: Any, step: int, rate: float) -> Any:
    mean, variance = 0.9 * mean + 0.1 * gradient, 0.999 * variance + 0.001 * gradient**2
    return weights - rate * (mean / (1 - 0.9**step)) / (jnp.sqrt(variance / (1 - 0.999**step)) + 1e-8), mean, variance


def adam(weights: Any, gradient: Any, mean: Any, variance: Any, step: int, rate: float) -> None:
    weights[...], mean[...], variance[...] = adam_step(weights, gradient, mean, variance, step, rate)


def on_jax(function: Any) -> Any:
    """A copy of a function, and of those beside it, whose `np` is JAX's."""
    namespace = types.SimpleNamespace(**vars(jnp), ascontiguousarray=jnp.asarray)
    scope = {**function.__globals__, "np": namespace}
    for name, member in scope.items():
        if isinstance(member, types.FunctionType) and member.__globals__ is function.__globals__:
            scope[name] = types.FunctionType(member.__code__, scope)
    return types.FunctionType(function.__code__, scope, argdefs=function.__defaults__)


def as_method(function: Any) -> Callable[..., Any]:
    def call(parameters: dict[str, Any], x: Any) -> Any:
        model = types.SimpleNamespace(**parameters)
        model.log_densities = types.MethodType(on_jax(function.__globals__["Mixture"].log_densities), model)
        return on_jax(function)(model, x)

    jitted = jax.jit(call)
    return lambda model, x: jitted(vars(model), x)


def build(name: str, plain: Any) -> Callable[..., Any]:
    if name == "adam":
        return adam
    restated = {"heat_stencil": heat_stencil, "feature_scaling": feature_scaling}
    jitted = as_method(plain) if name == "gaussian_mixture" else jax.jit(restated.get(name) or on_jax(plain))
    return lambda *arguments: jax.tree.map(np.asarray, jitted(*arguments))
