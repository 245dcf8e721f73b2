"""CPU time per replicate of a GARCH(1, 1) study, the draw included, on one core.

python benchmarks/time_series.py [--n 2000] [--theta 0.05 0.1 0.85]
Needs the `bench` extra. JAX starts at the true theta, takes the fewest Newton steps that bring 99%
of series to mlesim's estimate, and gives no standard errors.
"""

import argparse
import os
from collections.abc import Callable
from typing import Any

if hasattr(os, "sched_setaffinity"):  # Before any library counts the cores.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import arch
import jax
import jax.numpy as jnp
import numpy as np
from calibration.garch import garch
from timing import seconds

import mlesim

jax.config.update("jax_enable_x64", True)

REPLICATES, JAX_BLOCK, ARCH_REPLICATES = 4096, 256, 12


def jax_scan(theta: Any, series: Any, step: Callable[[Any, Any], tuple[Any, Any]]) -> Any:
    """`step(variance, entry)` gives the value of the series, and what to keep of the step."""
    omega, alpha, beta = theta

    def advance(variance: Any, entry: Any) -> tuple[Any, Any]:
        x, kept = step(variance, entry)
        return omega + alpha * x**2 + beta * variance, kept

    return jax.lax.scan(advance, omega / (1 - alpha - beta), series)[1]


def jax_fit(x: Any, start: Any, steps: Any) -> Any:
    def loglik(theta: Any) -> Any:
        return jax_scan(theta, x, lambda h, x: (x, -0.5 * (jnp.log(h) + x**2 / h))).sum()

    def score(theta: Any) -> Any:
        gradient = jax.jacfwd(loglik)(theta)
        return gradient, gradient

    def newton(_: Any, theta: Any) -> Any:
        hessian, gradient = jax.jacfwd(score, has_aux=True)(theta)
        return theta - jnp.linalg.solve(hessian, gradient)

    return jax.lax.fori_loop(0, steps, newton, start)


def time_jax(theta: np.ndarray, series: np.ndarray, estimates: np.ndarray) -> tuple[float, str]:
    fit = jax.jit(jax.vmap(jax_fit, (0, None, None)))
    draw = jax.jit(jax.vmap(lambda z: jax_scan(theta, z, lambda h, z: (jnp.sqrt(h) * z,) * 2)))
    reached = np.array(
        [
            np.isclose(fit(series, theta, k), estimates, 1e-6, 0).all(axis=1).mean()
            for k in range(10)
        ]
    )
    steps, rng = int(np.argmax(reached >= 0.99 * reached.max())), np.random.default_rng(0)

    def run() -> None:
        np.asarray(fit(draw(rng.standard_normal(series.shape)), theta, steps))

    return seconds(run) / len(series), f"{steps} steps, which fit {reached[steps]:.0%}"


def time_arch(theta: np.ndarray, n: int) -> float:
    def run() -> None:
        for _ in range(ARCH_REPLICATES):
            x = arch.arch_model(None, mean="Zero").simulate(theta, n, burn=0)["data"]
            arch.arch_model(x, mean="Zero", rescale=False).fit(disp="off").std_err  # noqa: B018

    return seconds(run) / ARCH_REPLICATES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, default=2000)
    parser.add_argument("--theta", type=float, nargs=3, default=[0.05, 0.1, 0.85])
    options = parser.parse_args()
    theta = np.array(options.theta)

    def study(replicates: int) -> mlesim.Study:
        at = garch.named(theta)
        return mlesim.simulate(garch, at, n=options.n, replicates=replicates, workers=1)

    first = study(JAX_BLOCK)
    series = np.array([first.sample(replicate=k) for k in range(JAX_BLOCK)])
    estimates = first.estimates["estimate"].to_numpy().reshape(JAX_BLOCK, 3)
    ours = seconds(lambda: study(REPLICATES)) / REPLICATES
    print(f"mlesim {ours * 1e6:9,.0f} µs")
    theirs, note = time_jax(theta, series, estimates)
    print(f"JAX    {theirs * 1e6:9,.0f} µs, {theirs / ours:.1f} times ({note})")
    theirs = time_arch(theta, options.n)
    print(f"arch   {theirs * 1e6:9,.0f} µs, {theirs / ours:.0f} times")


if __name__ == "__main__":
    main()
