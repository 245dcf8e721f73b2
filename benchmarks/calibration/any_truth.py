"""Cases without a likelihood, and cases in which the fitted model did not draw the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from mlesim import DataGenerator, Estimate, mle, models, regression

from .building import coverage_with
from .records import Frequency, Kind, Multiple


@dataclass(frozen=True)
class AnyTruthCase:
    model: Any
    theta: dict[str, Any]
    estimator: Any
    #: The properties that truly fail, between spaces.
    breaks: str = ""
    #: For a planted defect, its kind and size.
    defect: tuple[Kind, Multiple | Frequency] | None = None


def _generator(sample: Any, true: float) -> tuple[DataGenerator, dict[str, Any]]:
    return DataGenerator(sample, {"effect": true}), {}


def _effect(value: float, se: float) -> Estimate:
    return Estimate({"effect": value}, se={"effect": se})


def _mean(y: Any) -> Estimate:
    return _effect(y.mean(), y.std() / len(y) ** 0.5)


def _welch(arms: Any) -> Estimate:
    first, second = arms
    variance = first.var() / len(first) + second.var() / len(second)
    return _effect(second.mean() - first.mean(), variance**0.5)


def _pooled(arms: Any) -> Estimate:
    first, second = arms
    variance = (first.var() * len(first) + second.var() * len(second)) / len(first) / len(second)
    return _effect(second.mean() - first.mean(), variance**0.5)


def _log_odds_ratio(cells: Any) -> Estimate:
    with np.errstate(all="ignore"):
        return _effect(np.log(cells) @ [1, -1, -1, 1], np.sqrt(np.sum(1 / cells)))


def _two_by_two(risk: float) -> tuple[DataGenerator, dict[str, Any]]:
    """A log odds ratio of 0.5, where `risk` is that of the controls."""
    risks = np.array([special.expit(special.logit(risk) + 0.5), risk])

    def sample(rng: Any, n: int) -> Any:
        events = rng.binomial(n // 2, risks)
        return np.ravel([events, n // 2 - events], order="F")

    return _generator(sample, 0.5)


def _instrumented(rng: Any, n: int) -> Any:
    instrument, confounder, noise = rng.normal(size=(3, n))
    x = instrument + confounder
    return instrument, x, 0.5 * x + 0.1 * confounder + noise


def _ratio(instrument: Any, x: Any, y: Any) -> Estimate:
    slope = instrument @ y / (instrument @ x)
    return _effect(slope, np.linalg.norm(instrument * (y - slope * x)) / abs(instrument @ x))


def _missing_at_random(rng: Any, n: int) -> Any:
    """The outcomes that are seen, and the probability that each had of that."""
    group = rng.random(n) < 0.5
    chance = np.where(group, 0.7, 0.8)
    seen = rng.random(n) < chance
    return (group + rng.normal(size=n))[seen], chance[seen]


def _weighted(data: Any) -> Estimate:
    y, chance = data
    weights = 1 / chance / np.sum(1 / chance)
    mean = weights @ y
    return _effect(mean, np.linalg.norm(weights * (y - mean)))


_SKEWED = _generator(lambda rng, n: rng.exponential(size=n), 1.0)
_UNEQUAL_ARMS = _generator(
    lambda rng, n: (rng.normal(0, 1, 3 * n // 4), rng.normal(0.5, 1.5, n // 4)), 0.5
)
_CLUSTERS = _generator(lambda rng, n: rng.normal(0, 0.4, (n, 1)) + rng.normal(size=(n, 4)), 0.0)
_INSTRUMENTED, _MISSING = _generator(_instrumented, 0.5), _generator(_missing_at_random, 0.5)

NO_LIKELIHOOD = {
    "a skewed mean": AnyTruthCase(*_SKEWED, _mean),
    "a heavy-tailed mean": AnyTruthCase(*_generator(lambda rng, n: rng.standard_t(4, n), 0), _mean),
    "Welch's difference": AnyTruthCase(*_UNEQUAL_ARMS, _welch),
    "a log odds ratio": AnyTruthCase(*_two_by_two(0.3), _log_odds_ratio),
    "a log odds ratio of rare events": AnyTruthCase(*_two_by_two(0.001), _log_odds_ratio),
    "cluster means": AnyTruthCase(*_CLUSTERS, lambda y: _mean(y.mean(axis=1))),
    "an instrumental variable": AnyTruthCase(*_INSTRUMENTED, lambda data: _ratio(*data)),
    "inverse probability weights": AnyTruthCase(*_MISSING, _weighted),
    "a pooled variance for unequal arms": AnyTruthCase(
        *_UNEQUAL_ARMS,
        _pooled,
        "coverage",
        (Kind.STANDARD_ERRORS, coverage_with((7 / (4 / 3 + 9)) ** 0.5)),
    ),
    "clusters ignored": AnyTruthCase(
        *_CLUSTERS,
        lambda y: _mean(y.ravel()),
        "coverage",
        (Kind.STANDARD_ERRORS, coverage_with((0.29 / 0.41) ** 0.5)),
    ),
    "a confounder ignored": AnyTruthCase(
        *_INSTRUMENTED,
        lambda data: _ratio(data[1], *data[1:]),
        "consistency unbiasedness normality coverage",
        (Kind.EVERY_SAMPLE, Multiple("unbiasedness", 0.05 / 0.709)),
    ),
    "complete cases": AnyTruthCase(
        *_MISSING,
        lambda data: _mean(data[0]),
        "consistency unbiasedness normality coverage",
        (Kind.EVERY_SAMPLE, Multiple("unbiasedness", (0.5 - 0.7 / 1.5) / 1.29)),
    ),
    "a mean of the first 1,000 values": AnyTruthCase(
        *_SKEWED,
        lambda y: _mean(y[:1000]),
        "consistency",
        (Kind.LARGE_N, Multiple("consistency", stats.norm.ppf(0.95) / 1000**0.5)),
    ),
    "a failure on 1 sample in 30": AnyTruthCase(
        *_SKEWED,
        lambda y: np.nan if y[0] > np.log(30) else _mean(y),
        "consistency",
        (Kind.FAILURE, Frequency(1 / 30)),
    ),
}

_OVERDISPERSED = "negative_binomial", {"mean": 3, "size": 2}
_GAMMA = "gamma", {"shape": 2, "scale": 1}
_DOSES = {"x": np.linspace(-1, 1, 20)}
_COUNTS = regression("negative_binomial", "y ~ x", _DOSES), {"Intercept": 1, "x": 0.5, "size": 2}
_POISSON = regression("poisson", "y ~ x", _DOSES)
_CAPPED = DataGenerator(lambda rng, n: np.minimum(rng.weibull(1.5, n), 2.0))


def _sandwich(model: Any) -> Any:
    return mle(model=model, se="sandwich")


WRONG_MODEL = {
    "Poisson for overdispersed counts": AnyTruthCase(*_OVERDISPERSED, _sandwich("poisson")),
    "Weibull for gamma data": AnyTruthCase(*_GAMMA, _sandwich("weibull")),
    "lognormal for gamma data": AnyTruthCase(*_GAMMA, _sandwich("lognormal")),
    "normal for logistic data": AnyTruthCase(
        "logistic", {"loc": 0, "scale": 1}, _sandwich("normal")
    ),
    "gamma for exponential data": AnyTruthCase("exponential", {"rate": 2}, "gamma"),
    "Poisson regression for overdispersed counts": AnyTruthCase(*_COUNTS, _sandwich(_POISSON)),
    "exponential for capped times": AnyTruthCase(_CAPPED, {}, _sandwich("exponential")),
    "Poisson standard errors for overdispersed counts": AnyTruthCase(
        *_OVERDISPERSED, "poisson", "coverage", (Kind.STANDARD_ERRORS, coverage_with(0.4**0.5))
    ),
    "exponential standard errors for gamma data": AnyTruthCase(
        *_GAMMA, "exponential", "coverage", (Kind.STANDARD_ERRORS, coverage_with(2**0.5))
    ),
    "a lognormal mean for gamma data": AnyTruthCase(
        models.gamma.derive(mean=lambda shape, scale: shape * scale),
        {"shape": 2, "scale": 1},
        _sandwich(models.lognormal.derive(mean=lambda mu, sigma: np.exp(mu + sigma**2 / 2))),
        "consistency unbiasedness normality coverage",
        (Kind.DERIVED, Multiple("unbiasedness", 0.107 / 1.6)),
    ),
}

#: By the name of the split under which the summary shows them.
CASES = {"no_likelihood": NO_LIKELIHOOD, "wrong_model": WRONG_MODEL}
