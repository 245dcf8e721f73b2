"""CPU time per replicate of a mixed model, on one core: mlesim beside lme4 and a Newton in JAX.

python benchmarks/mixed_models.py [--rscript PATH]
Needs the `bench` extra, and R with lme4. mlesim's time includes the draw and the standard errors.
lme4's is that of the fit alone, with its default Laplace approximation. The Newton starts at the
true theta, and has too few nodes and steps to reach every estimate, which is in its favour.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

if hasattr(os, "sched_setaffinity"):  # Before any library counts the cores.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from timing import seconds

import mlesim

jax.config.update("jax_enable_x64", True)

#: Estimates agree within this many standard errors.
AGREEMENT = 0.01
COMPARED, IN_R = 100, 30
NODES, STEPS = 15, 3
LME4 = """
suppressMessages(library(lme4))
given <- commandArgs(TRUE)
samples <- split(read.csv(given[1]), ~replicate)
fit <- function(d) suppressMessages(
    if (given[2] == "normal") lmer(y ~ x + (1 | g), d, REML = FALSE)
    else glmer(y ~ x + (1 | g), d, binomial))
invisible(fit(samples[[1]]))
spent <- system.time(fits <- lapply(samples, fit))
cat((spent[[1]] + spent[[2]]) / length(fits),
    sapply(fits, function(f) c(fixef(f), sigma(f) * f@theta)))
"""


class Contest:
    def __init__(self, family: str, groups: int, rows: int, theta: dict, count: int) -> None:
        self.family, self.groups, self.theta = family, groups, theta
        self.x = np.random.default_rng(0).normal(size=(groups, rows))
        design = {"g": np.repeat(np.arange(groups), rows), "x": self.x.ravel()}
        self.model = mlesim.regression(family, "y ~ x", design, groups="g")
        study = self.simulate(self.model, COMPARED)
        self.samples = [study.sample(replicate=k) for k in range(COMPARED)]
        self.estimate, self.se = (
            study.estimates[column].to_numpy().reshape(COMPARED, -1)[:, :3]
            for column in ("estimate", "se")
        )

        def fresh(rng: np.random.Generator, size: int) -> dict:
            return {"g": np.repeat(np.arange(size), rows), "x": rng.normal(size=size * rows)}

        redrawn = mlesim.regression(family, "y ~ x", fresh, groups="g")
        self.ours, self.redrawn = (
            seconds(lambda model=model: self.simulate(model, count).estimates) / count
            for model in (self.model, redrawn)
        )

    def simulate(self, model: Any, replicates: int) -> Any:
        return mlesim.simulate(model, self.theta, n=self.groups, replicates=replicates, workers=1)

    def gaps(self, estimates: Any) -> Any:
        """Each sample's largest distance from mlesim's estimates, in standard errors."""
        count = len(estimates)
        return np.nanmax(np.abs(estimates - self.estimate[:count]) / self.se[:count], axis=1)

    def lme4(self, rscript: str) -> tuple[float, str]:
        tables = [sample.assign(replicate=k) for k, sample in enumerate(self.samples[:IN_R])]
        with tempfile.TemporaryDirectory() as folder:
            script, data = Path(folder, "fit.R"), Path(folder, "samples.csv")
            script.write_text(LME4)
            pd.concat(tables).to_csv(data, index=False)
            printed = subprocess.check_output([rscript, script, data, self.family], text=True)
        each, *estimates = map(float, printed.split())
        gap = self.gaps(np.reshape(estimates, (IN_R, 3))).max()
        return each, f"estimates within {gap:.1g} standard errors"

    def newton(self) -> tuple[float, str]:
        """For the logistic model: Gauss-Hermite nodes, automatic derivatives, and `vmap`."""
        y = jnp.array([sample["y"].to_numpy().reshape(self.x.shape) for sample in self.samples])
        start = jnp.array(list(self.theta.values()), dtype=float)
        nodes, weights = np.polynomial.hermite_e.hermegauss(NODES)

        def loglik(u: Any, y: Any) -> Any:
            eta = u[0] + u[1] * self.x + u[2] * nodes[:, None, None]
            groups = (y * eta - jax.nn.softplus(eta)).sum(axis=2)
            return jax.nn.logsumexp(groups + np.log(weights)[:, None], axis=0).sum()

        def solve(y: Any) -> Any:
            def step(_: Any, u: Any) -> Any:
                h, g = jax.jacfwd(lambda u: (jax.grad(loglik)(u, y),) * 2, has_aux=True)(u)
                return u - jnp.linalg.solve(h, g)

            return jax.lax.fori_loop(0, STEPS, step, start)

        solver = jax.jit(jax.vmap(solve))
        share = (self.gaps(np.array(solver(y))) < AGREEMENT).mean()
        each = seconds(lambda: solver(y).block_until_ready()) / len(y)
        return each, f"{share:.0%} of estimates within {AGREEMENT} standard errors"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript")
    rscript = parser.parse_args().rscript
    theta = {"Intercept": -0.5, "x": 0.5, "sd[Intercept]": 1.0}
    cases = [("normal", 30, 5, theta | {"sigma": 1.0}, 10_000), ("bernoulli", 50, 10, theta, 2_000)]
    for family, groups, rows, true, count in cases:
        contest = Contest(family, groups, rows, true, count)
        print(
            f"{family}, {groups} groups of {rows}: {contest.ours * 1e6:.0f} µs, or "
            f"{contest.redrawn * 1e6:.0f} µs with covariates drawn afresh"
        )
        peers = {"lmer" if family == "normal" else "glmer": contest.lme4(rscript)}
        peers |= {"JAX": contest.newton()} if family == "bernoulli" else {}
        for name, (each, note) in peers.items():
            print(
                f"  {name}: {each * 1e6:,.0f} µs, {each / contest.ours:.1f} times as long; {note}"
            )


if __name__ == "__main__":
    main()
