"""CPU time per replicate of a zero-inflated Poisson regression, the draw included, on one core.

python benchmarks/regressions.py [--n 200]
Needs the `bench` extra. The JAX Newton starts from the true theta, takes the fewest steps that
bring 99% of samples to mlesim's estimates, and computes no standard errors. It is given mlesim's
sampler. statsmodels starts from its own values.
"""

import argparse
import os
import time
import warnings
from typing import Any

if hasattr(os, "sched_setaffinity"):  # Before any library counts the cores.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from statsmodels.discrete.count_model import ZeroInflatedPoisson
from timing import seconds

import mlesim

jax.config.update("jax_enable_x64", True)

THETA = {"Intercept": 1.0, "x": 0.5, "zero.Intercept": -1.0, "zero.z": 1.0}
REPLICATES, COMPARED = 16_000, 300


def covariates(rng: np.random.Generator, size: int) -> dict[str, Any]:
    return {"x": rng.normal(size=size), "z": rng.normal(size=size)}


def loglik(theta: Any, y: Any, x: Any, z: Any) -> Any:
    """Without the terms of the data alone."""
    count, zero = theta[0] + theta[1] * x, theta[2] + theta[3] * z
    rate, odds = jnp.exp(count), jnp.exp(zero)
    terms = jnp.where(y == 0, jnp.log(odds + jnp.exp(-rate)), y * count - rate)
    return (terms - jnp.log1p(odds)).sum()


def newton(y: Any, x: Any, z: Any, steps: Any) -> Any:
    def score(theta: Any) -> Any:
        gradient = jax.grad(loglik)(theta, y, x, z)
        return gradient, gradient

    def step(_: Any, theta: Any) -> Any:
        return theta - jnp.linalg.solve(*jax.jacfwd(score, has_aux=True)(theta))

    return jax.lax.fori_loop(0, steps, step, jnp.array(list(THETA.values())))


def by_statsmodels(sample: pd.DataFrame) -> Any:
    count, zero = (np.column_stack([np.ones(len(sample)), sample[name]]) for name in "xz")
    fit = ZeroInflatedPoisson(sample["y"].to_numpy(), count, zero).fit(disp=0, maxiter=200)
    return np.roll(fit.params, 2)


def compare(data: Any, n: int) -> dict[str, str]:
    family = mlesim.zero_inflated("poisson")
    model = mlesim.regression(family, "y ~ x", data, formulas={"zero": "~ z"})

    def simulate(replicates: int) -> Any:
        return mlesim.simulate(model, THETA, n=n, replicates=replicates, workers=1)

    study = simulate(COMPARED)
    samples = [study.sample(replicate=k) for k in range(COMPARED)]
    estimates = study.estimates["estimate"].to_numpy().reshape(COMPARED, -1)
    ours = seconds(lambda: simulate(REPLICATES).estimates) / REPLICATES

    prepared, rng = model.prepared(), np.random.Generator(np.random.SFC64(0))
    theta, shared = np.array(list(THETA.values())), None if not callable(data) else 0
    solve = jax.jit(jax.vmap(newton, (0, shared, shared, None)))

    def inputs(y: Any, x: Any, z: Any) -> tuple[Any, ...]:
        return (y, x[0], z[0]) if shared is None else (y, x, z)

    def drawn() -> tuple[Any, ...]:
        batch = prepared.draw(rng, theta, COMPARED, n)
        return inputs(batch.values, batch.covariate("x"), batch.covariate("z"))

    known = inputs(*(np.array([sample[name] for sample in samples]) for name in "yxz"))
    reached = [
        np.isclose(solve(*known, steps), estimates, 1e-6, 1e-6).all(axis=1).mean()
        for steps in range(1, 11)
    ]
    steps = 1 + int(np.argmax(np.array(reached) >= 0.99 * max(reached)))
    draw = seconds(lambda: [drawn() for _ in range(10)]) / (10 * COMPARED)
    theirs = seconds(lambda: [np.asarray(solve(*drawn(), steps)) for _ in range(10)])
    theirs /= 10 * COMPARED

    began = time.process_time()
    found = np.array([by_statsmodels(sample) for sample in samples[:40]])
    statsmodels = (time.process_time() - began) / len(found) + draw
    close = np.isclose(found, estimates[: len(found)], atol=1e-3).all(axis=1).mean()
    return {
        "covariates": "random" if callable(data) else "fixed",
        "mlesim, us": f"{1e6 * ours:.1f}",
        "draw, us": f"{1e6 * draw:.1f}",
        "JAX, us": f"{1e6 * theirs:.1f}",
        "JAX": f"{theirs / ours:.1f} ({steps} steps, {reached[steps - 1]:.0%} agree)",
        "statsmodels": f"{statsmodels / ours:,.0f} ({close:.0%} agree)",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, default=200)
    n = parser.parse_args().n
    warnings.simplefilter("ignore")
    rows = [compare(data, n) for data in (covariates(np.random.default_rng(0), n), covariates)]
    print(pd.DataFrame(rows).to_markdown(index=False, disable_numparse=True))


if __name__ == "__main__":
    main()
