"""CPU time per replicate, the draw included, on one core: mlesim beside its alternatives.

python benchmarks/speed.py [--sizes 20 100 3000 100000] [--only weibull ...]
Needs the `bench` extra. A peer's figure is its time over mlesim's. In brackets is the share of
samples on which it reaches mlesim's estimates, where that is under 99%.
"""

import argparse
import math
import os
import time
import types
import warnings
from collections.abc import Callable
from typing import Any

if hasattr(os, "sched_setaffinity"):  # Before any library counts the cores.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import iminuit
import jax
import numba
import numpy as np
import pandas as pd
import statsmodels.api as sm
from speed_cases import CASES, HEADLINE, Case
from timing import seconds

import mlesim

jax.config.update("jax_enable_x64", True)

OBSERVATIONS = 3_000_000
#: Estimates agree within this many standard errors. SciPy's simplex stops at about a tenth of it.
AGREEMENT = 0.01
LOOP_SECONDS = 0.25
Fitter = Callable[[Any], Any]


def rebound(function: Any, **names: Any) -> Any:
    """The same function on another library's arrays."""
    return types.FunctionType(function.__code__, function.__globals__ | names)


class Contest:
    def __init__(self, model: Any, theta: tuple[float, ...], n: int) -> None:
        self.model, self.theta, self.n = mlesim.models.resolve(model), np.array(theta, float), n
        self.count = min(max(OBSERVATIONS // n, 30), 30_000)
        study = self.simulate(min(self.count, 200))
        self.samples = [study.sample(replicate=k) for k in range(study.replicates)]
        self.estimate, self.se = (
            study.estimates[column].to_numpy().reshape(-1, len(theta))
            for column in ("estimate", "se")
        )
        self.ours = seconds(lambda: self.simulate(self.count).estimates) / self.count
        self.prepared, self.rng = self.model.prepared(), np.random.Generator(np.random.SFC64(0))
        self.block = min(max(2**16 // n, 1), self.count)
        self.draw = seconds(lambda: [self.drawn() for _ in range(20)]) / (20 * self.block)

    def simulate(self, replicates: int) -> Any:
        theta = self.model.named(self.theta)
        return mlesim.simulate(self.model, theta, n=self.n, replicates=replicates, workers=1)

    def drawn(self) -> Any:
        return self.prepared.draw(self.rng, self.theta, self.block, self.n).values

    def agreeing(self, estimates: Any) -> float:
        theirs = np.reshape(estimates, (len(estimates), -1))
        ours, se = self.estimate[: len(theirs)], self.se[: len(theirs)]
        close = np.abs(theirs - ours) <= AGREEMENT * np.where(se > 0, se, 1e-4)
        return float(close.all(axis=1)[np.isfinite(ours).all(axis=1)].mean())

    def loop(self, fit: Fitter) -> tuple[float, float]:
        fit(self.samples[0])
        estimates, began = [], time.process_time()
        for sample in self.samples:
            estimates.append(fit(sample))
            if time.process_time() - began > LOOP_SECONDS:
                break
        each = (time.process_time() - began) / len(estimates)
        return (each + self.draw) / self.ours, self.agreeing(estimates)

    def newton(self, logpdf: Any) -> tuple[float, float]:
        """From the true theta, with the fewest steps that bring 99% of samples to the estimate."""
        special = {name: getattr(jax.scipy.special, name) for name in ("betaln", "gammaln", "i0e")}
        logpdf, jnp = rebound(logpdf, np=jax.numpy, **special), jax.numpy
        logged = np.array([domain.bounded for domain in self.model.params.values()])
        start = np.where(logged, np.log(np.where(logged, self.theta, 1)), self.theta)

        def natural(u: Any) -> Any:
            return jnp.where(logged, jnp.exp(u), u)

        def solve(x: Any, steps: Any) -> Any:
            def score(u: Any) -> Any:
                gradient = jax.grad(lambda u: logpdf(x, *natural(u)).sum())(u)
                return gradient, gradient

            def step(_: Any, u: Any) -> Any:
                h, g = jax.jacfwd(score, has_aux=True)(u)
                if len(u) > 2:
                    return u - jnp.linalg.solve(h, g)
                change = jnp.array(
                    [h[1, 1] * g[0] - h[0, 1] * g[1], h[0, 0] * g[1] - h[1, 0] * g[0]]
                )
                return u - change / (h[0, 0] * h[1, 1] - h[0, 1] * h[1, 0])

            return natural(jax.lax.fori_loop(0, steps, step, start))

        compiled, samples = jax.jit(jax.vmap(solve, (0, None))), np.array(self.samples)
        rows = np.resize(np.arange(len(samples)), -(-len(samples) // self.block) * self.block)
        blocks = samples[rows].reshape(-1, self.block, self.n)
        results = [
            np.vstack([compiled(b, steps) for b in blocks])[: len(samples)]
            for steps in range(1, 11)
        ]
        # Converged as far as mlesim is: one more step would change no sixth digit.
        reached = [
            np.isclose(found, self.estimate, 1e-6, 1e-6).all(axis=1).mean() for found in results
        ]
        steps = 1 + int(np.argmax(np.array(reached) >= 0.99 * max(reached)))
        rounds = max(self.count // self.block // 4, 1)
        spent = seconds(lambda: [np.asarray(compiled(self.drawn(), steps)) for _ in range(rounds)])
        return spent / (rounds * self.block) / self.ours, self.agreeing(results[steps - 1])

    def minuit(self, logpdf: Any) -> Fitter:
        terms = numba.njit(rebound(logpdf, gammaln=math.lgamma), error_model="numpy")

        @numba.njit(error_model="numpy")
        def cost(x: Any, *theta: float) -> float:
            total = 0.0
            for value in x:
                total -= terms(value, *theta)
            return total

        def fit(x: Any) -> Any:
            minuit = iminuit.Minuit(lambda *theta: cost(x, *theta), *self.theta)
            minuit.errordef, minuit.strategy, minuit.tol = 0.5, 0, 0.01
            minuit.limits = [(domain.low, domain.high) for domain in self.model.params.values()]
            return list(minuit.migrad().values)

        return fit


def cell(result: tuple[float, float] | None) -> str:
    if result is None:
        return "-"
    ratio, agreeing = result
    return f"{ratio:,.{int(ratio < 20)}f}" + (f" ({agreeing:.0%})" if agreeing < 0.99 else "")


def compare(case: Case, n: int) -> tuple[dict[str, Any], float]:
    contest, logpdf = Contest(case.model, case.theta, n), case.logpdf
    newton = logpdf and contest.newton(logpdf)
    scalar = logpdf and not {"betaln", "i0e"} & {*logpdf.__code__.co_names}
    row = {
        "mlesim, us": f"{1e6 * contest.ours:,.1f}",
        "draw, us": f"{1e6 * contest.draw:,.1f}",
        "JAX": cell(newton),
        "SciPy": cell(contest.loop(case.scipy)) + " *" * case.closed_form,
        "iminuit": cell(contest.loop(contest.minuit(logpdf)) if scalar else None),
    }
    return row, newton[0] if newton else math.nan


def regressions() -> pd.DataFrame:
    rows = []
    for family, theirs in (("bernoulli", sm.Logit), ("poisson", sm.Poisson)):
        for n, size in ((200, 4), (3000, 20)):
            design = np.random.default_rng(0).normal(size=(n, size - 1))
            frame = pd.DataFrame(design).add_prefix("x")
            model = mlesim.regression(family, f"y ~ {' + '.join(frame.columns)}", frame)
            contest, matrix = Contest(model, (0.2,) * size, n), sm.add_constant(design)
            contest.samples = [sample["y"].to_numpy() for sample in contest.samples]
            result = contest.loop(lambda y, peer=theirs, x=matrix: peer(y, x).fit(disp=0).params)
            ours = f"{1e6 * contest.ours:,.1f}"
            rows.append((family, n, size, ours, cell(result)))
    return pd.DataFrame(
        rows, columns=["regression", "n", "coefficients", "mlesim, us", "statsmodels"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[20, 100, 3000, 100_000])
    parser.add_argument("--only", nargs="*", choices=[*CASES, "regression"])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    names, headline = [name for name in options.only or CASES if name in CASES], []
    for n in options.sizes if names else ():
        rows = []
        for name in names:
            row, ratio = compare(CASES[name], n)
            rows.append({f"n = {n:,}": name, **row})
            headline += [ratio] * (name in HEADLINE and n in (100, 3000))
        print(pd.DataFrame(rows).to_markdown(index=False, disable_numparse=True), "\n", flush=True)
    if headline:
        mean = np.exp(np.mean(np.log(headline)))
        print(f"JAX, n = 100 and 3,000: geometric mean {mean:.1f}, least {min(headline):.1f}\n")
    if not options.only or "regression" in options.only:
        print(regressions().to_markdown(index=False, disable_numparse=True))


if __name__ == "__main__":
    main()
