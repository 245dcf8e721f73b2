"""Planted defects. Each is at least twice the tolerance of the properties named beside it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

import mlesim
from mlesim import Estimate, models


class Defect(NamedTuple):
    model: Any
    theta: dict[str, float]
    estimator: Callable[..., Any] | None
    breaks: str


def gamma_mle(x: Any, steps: int = 6) -> Any:
    gap = np.log(x.mean()) - np.log(x).mean()
    shape = 0.5 / gap
    for _ in range(steps):
        slope = 1 / shape - special.zeta(2, shape)
        shape -= (np.log(shape) - special.digamma(shape) - gap) / slope
    return np.array([shape, x.mean() / shape])


def gamma_with_errors(x: Any, factor: float = 1.0, diagonal: bool = False) -> Estimate:
    shape, scale = gamma_mle(x)
    cross = 0 if diagonal else 1 / scale
    information = [[special.zeta(2, shape), cross], [cross, shape / scale**2]]
    se = np.sqrt(np.diag(np.linalg.inv(information)) / len(x))
    return Estimate([shape, scale], se=factor * se)


def weibull_by_regression(x: Any) -> Any:
    ranks = (np.arange(len(x)) + 0.7) / (len(x) + 0.4)
    slope, intercept = np.polyfit(np.log(-np.log1p(-ranks)), np.log(np.sort(x)), 1)
    return 1 / slope, np.exp(intercept)


def cauchy_climb(x: Any) -> float:
    return optimize.minimize(lambda loc: np.log1p((x - loc[0]) ** 2).sum(), [x.mean()]).x[0]


def sometimes(share: float, otherwise: Callable[[], Any]) -> Callable[[Any], Any]:
    """The mean, except on a share of samples that the first value picks."""
    return lambda x: otherwise() if special.ndtr(x[0] - 1) < share else x.mean()


def exponential(logpdf: Any = None, sample: Any = None) -> mlesim.Model:
    return mlesim.Model(
        logpdf or (lambda x, rate: np.log(rate) - rate * x),
        sample or (lambda rng, size, rate: rng.exponential(1 / rate, size)),
        {"rate": mlesim.positive},
        mlesim.positive,
    )


GAMMA = "gamma", {"shape": 2, "scale": 3}
NORMAL = "normal", {"mu": 1, "sigma": 2}
MEAN = models.normal.fix(sigma=1), {"mu": 1}
RATE = "exponential", {"rate": 2}
CAUCHY = models.cauchy.fix(scale=1), {"loc": 0}
SHIFTED = "unbiasedness consistency"

DEFECTS = {
    "gamma MLE times 1.02": Defect(*GAMMA, lambda x: 1.02 * gamma_mle(x), SHIFTED),
    "rate times 1.011": Defect(*RATE, lambda x: 1.011 / x.mean(), SHIFTED),
    "rare Poisson rate times 1.1": Defect(
        "poisson", {"rate": 0.001}, lambda x: 1.1 * x.mean(), SHIFTED
    ),
    "mean plus 0.012 sd": Defect(*MEAN, lambda x: x.mean() + 0.012, SHIFTED),
    "variance for sigma": Defect(*NORMAL, lambda x: (x.mean(), x.var()), SHIFTED),
    "rate for scale": Defect(*GAMMA, lambda x: gamma_mle(x) ** [1, -1], SHIFTED),
    "epsilon in a denominator": Defect(
        "exponential", {"rate": 1e7}, lambda x: 1 / (x.mean() + 1e-8), SHIFTED
    ),
    "shape clipped under the truth": Defect(
        *GAMMA, lambda x: np.minimum(gamma_mle(x), [1.95, 9]), SHIFTED
    ),
    "optimiser stops after a step": Defect(
        "gamma", {"shape": 0.5, "scale": 1}, lambda x: gamma_mle(x, 1), SHIFTED + " maximum"
    ),
    "top 1% of the data trimmed": Defect(
        *RATE, lambda x: 1 / np.sort(x)[: len(x) - len(x) // 100].mean(), SHIFTED
    ),
    "geometric counted from 0": Defect(
        "geometric", {"p": 0.3}, lambda x: 1 / (1 + x.mean()), SHIFTED
    ),
    "5% of the data dropped": Defect(
        *GAMMA, lambda x: gamma_mle(x[: round(0.95 * len(x))]), "efficiency"
    ),
    "half of the data dropped": Defect(*RATE, lambda x: 1 / x[::2].mean(), "efficiency"),
    "gamma by moments": Defect(
        *GAMMA, lambda x: (x.mean() ** 2 / x.var(), x.var() / x.mean()), "efficiency"
    ),
    "Weibull by rank regression": Defect(
        "weibull", {"shape": 1.5, "scale": 2}, weibull_by_regression, "efficiency"
    ),
    "median for a normal mean": Defect(*MEAN, np.median, "efficiency maximum invariance"),
    "mean for a logistic location": Defect(
        models.logistic.fix(scale=1), {"loc": 0}, np.mean, "efficiency"
    ),
    "data rounded to one sd": Defect(*MEAN, lambda x: np.rint(x).mean(), "efficiency"),
    "Hodges' estimator": Defect(
        MEAN[0], {"mu": 0}, lambda x: x.mean() * (abs(x.mean()) > len(x) ** -0.25), "efficiency"
    ),
    "bias of half a standard error": Defect(
        *MEAN, lambda x: x.mean() + 0.5 / len(x) ** 0.5, "normality maximum"
    ),
    "first observation alone": Defect(*MEAN, lambda x: x[0], "consistency"),
    "first 500 observations alone": Defect(*MEAN, lambda x: x[:500].mean(), "consistency"),
    "mean for a Cauchy location": Defect(*CAUCHY, np.mean, "consistency maximum"),
    "raises on 3% of samples": Defect(*MEAN, sometimes(0.03, lambda: 1 / 0), "consistency"),
    "start value on 3% of samples": Defect(*MEAN, sometimes(0.03, lambda: 0.0), "consistency"),
    "standard errors 12% too small": Defect(
        *GAMMA, lambda x: gamma_with_errors(x, 0.88), "coverage"
    ),
    "standard errors 25% too large": Defect(
        *GAMMA, lambda x: gamma_with_errors(x, 1.25), "coverage"
    ),
    "information taken as diagonal": Defect(
        *GAMMA, lambda x: gamma_with_errors(x, diagonal=True), "coverage"
    ),
    "divisor n - 1": Defect(*NORMAL, lambda x: (x.mean(), x.std(ddof=1)), "maximum"),
    "local climb on a Cauchy": Defect(*CAUCHY, cauchy_climb, "maximum"),
    "sampler 2% off": Defect(
        exponential(sample=lambda rng, size, rate: rng.exponential(1.02 / rate, size)),
        RATE[1],
        None,
        "model",
    ),
    "density not normalised": Defect(
        exponential(logpdf=lambda x, rate: 1.1 * np.log(rate) - rate * x), RATE[1], None, "model"
    ),
}
