"""CPU time per replicate of a user's bivariate t, the draw included: mlesim beside JAX.

python benchmarks/vector_models.py [--sizes 100 1000]
Needs the `bench` extra. Both use the user's sampler. JAX's Newton starts at the true theta, takes
the fewest steps that bring 99% of the samples to the estimate, and gives no standard errors.
"""

import argparse
import os

if hasattr(os, "sched_setaffinity"):  # Before any library counts the cores.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import jax
import jax.numpy as jnp
import numpy as np
from timing import seconds

import mlesim

jax.config.update("jax_enable_x64", True)

DF, OBSERVATIONS = 5, 2_000_000
THETA = {"loc": np.array([0.0, 1.0]), "shape": np.array([[1.0, 0.5], [0.5, 2.0]])}


def logpdf(x, loc, shape):
    distance = np.sum((x - loc) @ np.linalg.inv(shape) * (x - loc), axis=1)
    constant = -np.log(2 * np.pi) - np.log(np.linalg.det(shape)) / 2
    return constant - (DF + 2) / 2 * np.log1p(distance / DF)


def sample(rng, size, loc, shape):
    normal = rng.standard_normal((size, 2)) @ np.linalg.cholesky(shape).T
    return loc + normal * np.sqrt(DF / rng.chisquare(DF, size))[:, None]


MODEL = mlesim.Model(
    logpdf, sample, {"loc": mlesim.vector(2), "shape": mlesim.covariance(2)}, mlesim.vector(2)
)


def jax_fit(x, steps):
    """In the logs and the off-diagonal entry of the Cholesky factor, written out by hand."""

    def loglik(u):
        first = (x[:, 0] - u[0]) * jnp.exp(-u[2])
        second = (x[:, 1] - u[1] - u[3] * first) * jnp.exp(-u[4])
        return jnp.sum(-u[2] - u[4] - (DF + 2) / 2 * jnp.log1p((first**2 + second**2) / DF))

    def step(_, u):
        hessian, score = jax.jacfwd(lambda u: (jax.grad(loglik)(u),) * 2, has_aux=True)(u)
        return u - jnp.linalg.solve(hessian, score)

    lower = np.linalg.cholesky(THETA["shape"])
    start = jnp.array([*THETA["loc"], np.log(lower[0, 0]), lower[1, 0], np.log(lower[1, 1])])
    u = jax.lax.fori_loop(0, steps, step, start)
    scale = jnp.exp(u[2])
    return jnp.array([u[0], u[1], scale**2, scale * u[3], u[3] ** 2 + jnp.exp(2 * u[4])])


def compare(n):
    count, block, rng = OBSERVATIONS // n, max(2**16 // n, 1), np.random.default_rng(0)
    study = mlesim.simulate(MODEL, THETA, n=n, replicates=block, workers=1)
    ours = study.estimates["estimate"].to_numpy().reshape(block, -1)
    samples = np.array([study.sample(replicate=k) for k in range(block)])
    compiled = jax.jit(jax.vmap(jax_fit, (0, None)))
    reached = np.array(
        [np.isclose(compiled(samples, k), ours, 1e-6, 1e-6).all(axis=1).mean() for k in range(12)]
    )
    steps, rounds = int(np.argmax(reached >= 0.99 * reached.max())), max(count // block // 4, 1)

    def theirs():
        for _ in range(rounds):
            np.asarray(compiled(sample(rng, block * n, **THETA).reshape(block, n, 2), steps))

    own = seconds(lambda: mlesim.simulate(MODEL, THETA, n=n, replicates=count, workers=1)) / count
    other = seconds(theirs) / (rounds * block)
    print(
        f"n = {n}: mlesim {own * 1e6:.1f} µs, JAX {other * 1e6:.1f} µs, ratio {other / own:.2f} "
        f"({steps} steps, at the maximum on {reached[steps]:.1%})"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1000])
    for size in parser.parse_args().sizes:
        compare(size)
