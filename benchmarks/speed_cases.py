"""The models of the speed benchmark, and what each peer needs to fit them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, stats
from scipy.special import betaln, gammaln, i0e

import mlesim
from mlesim import models, positive, real


class Case(NamedTuple):
    model: Any
    theta: tuple[float, ...]
    #: SciPy's fit, as the model's parameters.
    scipy: Callable[[Any], Any]
    #: For JAX and Numba: the log-density, without the terms of the data alone.
    logpdf: Callable[..., Any] | None = None
    #: Whether SciPy uses a formula, or solves one equation in one unknown, and does not search.
    closed_form: bool = False


def fitted(distribution: Any, pick: Callable[..., Any], **fixed: float) -> Callable[[Any], Any]:
    return lambda x: pick(*distribution.fit(x, **fixed))


def counted(distribution: Any, pick: Callable[..., Any], **bounds: Any) -> Callable[[Any], Any]:
    """Discrete laws have only `stats.fit`, which is given a local search, its quicker option."""
    search = partial(optimize.minimize, method="Nelder-Mead")
    guess = {name: ends[0] ** 0.5 * ends[1] ** 0.5 for name, ends in bounds.items()}

    def local(objective: Any, bounds: Any, x0: Any, integrality: Any = None) -> Any:
        return search(objective, x0, bounds=bounds)

    return lambda x: pick(*stats.fit(distribution, x, bounds, guess=guess, optimizer=local).params)


def own(logpdf: Any, sample: Any, theta: Any, scipy: Any, support: Any = positive) -> Case:
    """A model as a user would write it: no start values, and nothing rearranged for speed."""
    names = logpdf.__code__.co_varnames[1 : 1 + len(theta)]
    params = {name: real if name == "mu" else positive for name in names}
    return Case(mlesim.Model(logpdf, sample, params, support), theta, scipy, logpdf)


class Kumaraswamy(stats.rv_continuous):
    def _logpdf(self, x: Any, a: Any, b: Any) -> Any:
        return np.log(a * b) + (a - 1) * np.log(x) + (b - 1) * np.log1p(-(x**a))

    def _fitstart(self, data: Any) -> tuple[float, ...]:
        return 1.0, 1.0, 0.0, 1.0


def shape_and_scale(shape: float, loc: float, scale: float) -> tuple[float, float]:
    return shape, scale


def gev_logpdf(x: Any, loc: Any, scale: Any, shape: Any) -> Any:
    y = np.log1p(shape * (x - loc) / scale) / shape
    return -np.log(scale) - (1 + shape) * y - np.exp(-y)


def t_logpdf(x: Any, df: Any, loc: Any, scale: Any) -> Any:
    constant = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(df) / 2 - np.log(scale)
    return constant - (df + 1) / 2 * np.log1p(((x - loc) / scale) ** 2 / df)


CHANCE = (1e-3, 0.999)
BUILT_IN = {
    "bernoulli": Case("bernoulli", (0.3,), counted(stats.bernoulli, lambda p, _: p, p=CHANCE)),
    "binomial": Case(
        models.binomial.fix(trials=10),
        (0.4,),
        counted(stats.binom, lambda n, p, _: p, n=(10, 10), p=CHANCE),
    ),
    "poisson": Case("poisson", (3,), counted(stats.poisson, lambda mu, _: mu, mu=(0.1, 50))),
    "geometric": Case("geometric", (0.3,), counted(stats.geom, lambda p, _: p, p=CHANCE)),
    "negative_binomial": Case(
        "negative_binomial",
        (2, 2),
        lambda x: (
            optimize.minimize(
                lambda t: -stats.nbinom.logpmf(x, t[1], t[1] / (t[0] + t[1])).sum(),
                [x.mean(), 1],
                method="Nelder-Mead",
            ).x
        ),
        lambda x, m, k: (
            gammaln(x + k) - gammaln(k) + k * np.log(k / (k + m)) + x * np.log(m / (k + m))
        ),
    ),
    "exponential": Case(
        "exponential", (2,), fitted(stats.expon, lambda _, s: 1 / s, floc=0), closed_form=True
    ),
    "normal": Case("normal", (1, 2), stats.norm.fit, closed_form=True),
    "lognormal": Case(
        "lognormal",
        (0, 0.5),
        fitted(stats.lognorm, lambda s, _, m: (np.log(m), s), floc=0),
        closed_form=True,
    ),
    "gamma": Case(
        "gamma",
        (2, 3),
        fitted(stats.gamma, shape_and_scale, floc=0),
        lambda x, a, s: (a - 1) * np.log(x) - x / s - gammaln(a) - a * np.log(s),
        closed_form=True,
    ),
    "uniform": Case(
        "uniform", (3,), fitted(stats.uniform, lambda _, s: s, floc=0), closed_form=True
    ),
    "weibull": Case(
        "weibull",
        (1.5, 2),
        fitted(stats.weibull_min, shape_and_scale, floc=0),
        lambda x, k, s: (
            np.log(k) + k * (np.log(x) - np.log(s)) - np.exp(k * (np.log(x) - np.log(s)))
        ),
    ),
    "beta": Case(
        "beta",
        (2, 5),
        fitted(stats.beta, lambda a, b, *_: (a, b), floc=0, fscale=1),
        lambda x, a, b: a * np.log(x) + b * np.log1p(-x) - betaln(a, b),
        closed_form=True,
    ),
    "cauchy": Case(
        "cauchy",
        (0, 1),
        stats.cauchy.fit,
        lambda x, m, s: -np.log(s) - np.log1p(((x - m) / s) ** 2),
    ),
    "logistic": Case(
        "logistic",
        (0, 1),
        stats.logistic.fit,
        lambda x, m, s: -np.log(s) - (x - m) / s - 2 * np.log1p(np.exp((m - x) / s)),
        closed_form=True,
    ),
    "laplace": Case("laplace", (0, 1), stats.laplace.fit, closed_form=True),
    "gumbel": Case(
        "gumbel",
        (0, 1),
        stats.gumbel_r.fit,
        lambda x, m, s: -np.log(s) - (x - m) / s - np.exp((m - x) / s),
        closed_form=True,
    ),
    "student_t": Case("student_t", (5, 0, 1), stats.t.fit, t_logpdf),
    "gev": Case(
        "gev", (0, 1, 0.2), fitted(stats.genextreme, lambda c, m, s: (m, s, -c)), gev_logpdf
    ),
    "generalized_pareto": Case(
        "generalized_pareto",
        (1, 0.2),
        fitted(stats.genpareto, lambda c, _, s: (s, c), floc=0),
        lambda x, s, c: -np.log(s) - (1 + 1 / c) * np.log1p(c * x / s),
    ),
    "von_mises": Case(
        "von_mises",
        (1, 2),
        fitted(stats.vonmises, lambda kappa, mu, _: (mu, kappa), fscale=1),
        lambda x, mu, kappa: kappa * (np.cos(x - mu) - 1) - np.log(i0e(kappa)),
        closed_form=True,
    ),
    "pareto": Case(
        "pareto", (3, 2), fitted(stats.pareto, shape_and_scale, floc=0), closed_form=True
    ),
}

OWN = {
    "own log-logistic": own(
        lambda x, shape, scale: (
            np.log(shape / scale)
            + (shape - 1) * np.log(x / scale)
            - 2 * np.log1p((x / scale) ** shape)
        ),
        lambda rng, size, shape, scale: scale * np.exp(rng.logistic(size=size) / shape),
        (3, 2),
        fitted(stats.fisk, shape_and_scale, floc=0),
    ),
    "own Gompertz": own(
        lambda x, shape, rate: np.log(rate) + shape * x - rate / shape * np.expm1(shape * x),
        lambda rng, size, shape, rate: np.log1p(shape / rate * rng.exponential(size=size)) / shape,
        (0.5, 0.2),
        fitted(stats.gompertz, lambda c, _, s: (1 / s, c / s), floc=0),
    ),
    "own Kumaraswamy": own(
        lambda x, a, b: np.log(a * b) + (a - 1) * np.log(x) + (b - 1) * np.log1p(-(x**a)),
        lambda rng, size, a, b: (1 - rng.random(size) ** (1 / b)) ** (1 / a),
        (2, 5),
        fitted(Kumaraswamy(a=0, b=1), lambda a, b, *_: (a, b), floc=0, fscale=1),
        mlesim.unit,
    ),
    "own Frechet": own(
        lambda x, shape, scale: (
            np.log(shape / scale) - (1 + shape) * np.log(x / scale) - (x / scale) ** -shape
        ),
        lambda rng, size, shape, scale: scale * rng.exponential(size=size) ** (-1 / shape),
        (2.5, 4),
        fitted(stats.invweibull, shape_and_scale, floc=0),
    ),
    "own hyperbolic secant": own(
        lambda x, mu, scale: -np.log(np.pi * scale * np.cosh((x - mu) / scale)),
        lambda rng, size, mu, scale: mu + scale * np.log(np.tan(np.pi / 2 * rng.random(size))),
        (10, 2),
        stats.hypsecant.fit,
        real,
    ),
}

CASES = BUILT_IN | OWN
#: Those that the target against JAX is about.
HEADLINE = ["gamma", "weibull", "cauchy", *OWN]
