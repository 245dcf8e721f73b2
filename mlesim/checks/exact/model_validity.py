"""Whether a model's density, its sampler and its parameters agree with one another."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from mlesim.arrays import Floats
from mlesim.checks.bands import count_band, mean_band
from mlesim.checks.exact.identifiability import why_not_identified
from mlesim.checks.reference import FIRST_N
from mlesim.checks.wording import listed
from mlesim.distributions import Distribution
from mlesim.distributions.information import score_moments
from mlesim.errors import InputError
from mlesim.inference import fit_samples
from mlesim.simulation.cell import ModelCell

COUNT, SIZE = 1024, 400
#: Where each unit is a group of rows, a data set has about SIZE rows, in at least this many groups.
_FEWEST_GROUPS = 20
_MASS_TOLERANCE = 1e-4
_LEVELS = expit(np.linspace(-11, 11, 67))
#: The share by which var(U) may differ from the curvature.
_VARIANCE_TOLERANCE = 0.1
#: At half the step, a quadratic falls a quarter as far, and a straight line half as far.
_MOST_FALL_AT_HALF = 1 / 3
_MISREADINGS: dict[str, Callable[[Any], Any]] = {
    "1 / {}": np.reciprocal,
    "{} squared": np.square,
    "the square root of {}": np.sqrt,
    "exp({})": np.exp,
    "log({})": np.log,
    "1 - {}": lambda value: 1 - value,
    "-{}": np.negative,
}


class Fault(NamedTuple):
    brief: str
    detail: str


@dataclass(frozen=True)
class ModelValidity:
    fault: Fault | None = None
    #: Whether the simulated data still give the score a mean of 0.
    score_is_valid: bool = True
    #: Why no limit can be judged, if that is so.
    blocker: str | None = None
    #: Whether the fault may lie with floating point and not with the model.
    excusable: bool = False
    #: What was found to be in order.
    passed: tuple[str, ...] = ()


def examine(model: Distribution, theta: Floats, seed: int, alpha: float) -> ModelValidity:
    """Noise finds a fault with a chance of at most `alpha`, a third for each test of draws."""
    size = SIZE if model.has_rows else max(SIZE // model.unit_size, _FEWEST_GROUPS)
    cell = ModelCell(model, theta, size, seed)
    cell.sampler_checksum()
    with np.errstate(all="ignore"):
        exam = _Exam(cell, alpha / 3)
        scaled = exam.mass_fault(theta)
        drawn = exam.impossible_draws() or exam.misfit()
        moving = None if drawn else exam.moving_mass(scaled) or exam.likelier_neighbour()
        fault = drawn or moving or exam.wrong_variance()
        if fault and not exam.resolved:
            why = "Floating point cannot hold this law: draws round onto an edge or one another."
            return ModelValidity(
                fault, False, f"{why} Choose a less extreme theta.", excusable=True
            )
        if fault:
            return ModelValidity(fault if moving else scaled or fault, score_is_valid=False)
        if reason := why_not_identified(cell, exam.samples):
            blocker = (
                "Theta is not identified, so no estimator can close in on it. Mend that first."
            )
            return ModelValidity(Fault("theta is not identified", reason), blocker=blocker)
    return ModelValidity(scaled, blocker=model.why_no_limits, passed=tuple(exam.passed))


class _Exam:
    def __init__(self, cell: ModelCell, alpha: float) -> None:
        self.cell, self.model, self.theta, self.alpha = cell, cell.model, cell.theta, alpha
        self.samples = cell.samples(0, COUNT)
        self.likelihood = self.model.likelihood(self.samples)
        self.loglik = self._loglik(self.theta)
        self.quadrature = self.model.quadrature(self.theta)
        self.resolved = self.quadrature is None or self.quadrature.resolved
        self.passed: list[str] = []

    def _loglik(self, theta: Floats) -> Floats:
        return self.likelihood.value(np.repeat(theta[:, None], COUNT, axis=1))

    @cached_property
    def _units(self) -> Floats:
        return score_moments(self.model, self.theta, FIRST_N).units

    def _neighbours(self, j: int, step: float) -> list[Floats]:
        """Theta with one parameter moved by `step` units either way, or to its nearest choices."""
        domain, here = list(self.model.params.values())[j], self.theta[j]
        values = here + step * self._units[j] * np.array([-1, 1])
        if domain.values is not None:
            values = np.array(sorted(domain.values, key=lambda value: abs(value - here))[1:9])
        kept = values[domain.contains(values) & (values != here)]
        points = np.where(np.arange(len(self.theta))[:, None] == j, kept, self.theta[:, None])
        return list(points.T[self.model.region.contains(points)])

    def _all_neighbours(self, step: float) -> list[Floats]:
        return [theta for j in range(len(self.theta)) for theta in self._neighbours(j, step)]

    # The density.

    def _mass(self, theta: Floats) -> tuple[float, float] | None:
        """The density's total mass and a bound on its error, where it can be found."""
        family = self.model.family
        if family is not None and family.support.shape:
            with suppress(InputError):  # It has too many outcomes to list.
                draws = family.draw(np.random.default_rng(0), theta, 1, COUNT)
                found = family.array_sampler(theta, draws)
                return (found.mass, found.error) if found.is_reliable else None
        rule = self.quadrature if theta is self.theta else self.model.quadrature(theta)
        return None if rule is None or not rule.resolved else (rule.mass, 10 * rule.error)

    def mass_fault(self, theta: Floats) -> Fault | None:
        if (found := self._mass(theta)) is None:
            return None
        mass, error = found
        if abs(mass - 1) <= _MASS_TOLERANCE + min(error, 0.1):
            self.passed += ["the density has a total mass of 1"] * (theta is self.theta)
            return None
        return Fault(
            "the density is not normalised",
            f"The density has a total mass of {mass:.6g} at "
            f"{listed(self.model.named(theta))}, not 1 (tolerance {_MASS_TOLERANCE:g}). Look for a "
            "missing normalising constant or Jacobian in logpdf, or a `support` that is too wide "
            "or too narrow.",
        )

    def moving_mass(self, scaled: Fault | None) -> Fault | None:
        """A mass that changes with theta gives the score a mean, so only then need it be sought."""
        has_mass = self.quadrature is not None or scaled is not None
        if not has_mass or score_moments(self.model, self.theta, FIRST_N).regular.all():
            return None
        if scaled is not None:
            return scaled
        return next(filter(None, map(self.mass_fault, self._all_neighbours(0.1))), None)

    # The sampler.

    def impossible_draws(self) -> Fault | None:
        share = float(np.mean(self.loglik == -np.inf))
        if not share:
            return None
        raised = next(iter(self.likelihood.errors.values()), None)
        return self._sampler_fault(
            f"{share:.1%} of its data sets of size {self.cell.n} are impossible at the true theta"
            + (f" (the log-likelihood raised {raised})" if raised else "")
        )

    def misfit(self) -> Fault | None:
        """Compare the draws with the density's distribution function, far into both tails."""
        plain = self.model.family
        if plain is None or plain.support.shape:
            return None
        law = plain.numerical(self.theta)
        if not 0 < law.mass < math.inf:
            return None
        draws = plain.draw(np.random.default_rng(self.cell.key), self.theta, COUNT * SIZE, 1).values
        draws = np.sort(plain.support.difference(draws.ravel(), 0))
        points = np.unique(law.quantile(_LEVELS))
        expected, z = law.cdf(points), -float(ndtri(self.alpha / (2 * len(points))))
        counts = np.searchsorted(draws, points, side="right")
        _, lower, upper = np.transpose([count_band(count, len(draws), z) for count in counts])
        slack = 1e-6 + 1e-3 * np.minimum(expected, 1 - expected)  # For the quadrature's own error.
        wrong = (lower > expected + slack) | (upper < expected - slack)
        if not wrong.any():
            reach = float((upper - lower).max()) / 2
            self.passed.append(
                f"{len(draws):,} draws match its distribution function to within {reach:.1g}"
            )
            return None
        k = int(np.argmax(np.abs(counts / len(draws) - expected) * wrong))
        return self._sampler_fault(
            f"a share of {count_band(counts[k], len(draws), z)} of {len(draws):,} draws is at most "
            f"{points[k]:.6g}, where the density gives {expected[k]:.3g}"
        )

    def likelier_neighbour(self) -> Fault | None:
        """By Markov's inequality, the data's likelihood ratio exceeds 1 / a with a chance under a.

        That needs no smoothness and no fixed support. A step d against a true shift of d has a log
        ratio of N d^2 / 2, which gives the step that finds the smallest shift.
        """
        limit = math.log(8 * len(self.theta) / self.alpha)
        for theta in self._all_neighbours(math.sqrt(2 * limit / (COUNT * self.cell.n))):
            gain = float((self._loglik(theta) - self.loglik).sum())
            if gain > limit:
                return self._sampler_fault(
                    f"its {COUNT:,} data sets of size {self.cell.n} have a log-likelihood higher "
                    f"by {gain:.4g} at {listed(self.model.named(theta))} than at the true theta, "
                    f"where chance allows {limit:.3g} (or else the likelihood lacks a term)"
                )
        self.passed.append("no nearby theta explains the simulated data better")
        return None

    def wrong_variance(self) -> Fault | None:
        """var(U) = -E[H], in a form that needs no derivatives: a likelihood ratio has a mean of 1.

        Over steps of +-h standard deviations, its log mean is (var(U) / -E[H] - 1) h^2 / 2.
        """
        moments, step = score_moments(self.model, self.theta, FIRST_N), 0.5
        z, tested = -float(ndtri(self.alpha / (2 * len(self.theta)))), False
        for j, name in enumerate(self.model.params):
            sides = self._neighbours(j, step / math.sqrt(self.cell.n))
            if not (
                moments.regular[j] and abs(moments.kurtosis[j]) < self.cell.n and len(sides) == 2
            ):
                continue
            logs = np.array([self._loglik(theta) - self.loglik for theta in sides])
            if not np.isfinite(logs).all():
                continue  # The support moves, and takes some of the mean with it.
            ratios = np.minimum(np.exp(logs).mean(axis=0), 30)
            excess = mean_band(ratios - 1, z).times(2 / step**2)
            if excess.upper < 0 and self._overshoots(j, step, logs):
                continue
            if excess.distance_from(0).lower > _VARIANCE_TOLERANCE:
                # The cap pulls the ratio toward 1, so only this end of its band can be relied on.
                ratio = (
                    f"over {1 + excess.lower:.2g}"
                    if excess.value > 0
                    else f"under {1 + excess.upper:.2g}"
                )
                return self._sampler_fault(
                    f"the score of {name} has {ratio} times the variance that the "
                    "likelihood's curvature implies. Look for dependence or a spread that the "
                    "likelihood leaves out"
                )
            tested = True
        self.passed += ["the score's variance matches the curvature"] * tested
        return None

    def _overshoots(self, j: int, step: float, logs: Floats) -> bool:
        """Whether the step is so long that ratios too rare to be drawn may hold the mean.

        The log ratios then vary more than was planned, or their mean is not quadratic in the step,
        as when a small component of a mixture has left the data.
        """
        halves = self._neighbours(j, step / 2 / math.sqrt(self.cell.n))
        fall = np.mean([self._loglik(theta) - self.loglik for theta in halves]) / logs.mean()
        return bool(logs.std(axis=1).max() > 2 * step or fall > _MOST_FALL_AT_HALF)

    def _sampler_fault(self, evidence: str) -> Fault:
        brief = "the sampler disagrees with the density"
        detail = (
            f"{brief.capitalize()}: {evidence}.{self._what_it_draws()} Make `sample` and the "
            "log-density describe the same law."
        )
        if not self.model.has_rows:
            nuisance = "nuisance parameters that multiply with n have been profiled out"
            return Fault(f"{brief}, or {nuisance}", f"{detail} The same happens if {nuisance}.")
        return Fault(brief, detail)

    def _what_it_draws(self) -> str:
        """The theta that a large sample fits, and any usual slip that would explain it."""
        fitted, slips = self._slips(self.theta)
        if fitted is None:
            return ""
        # At one theta, a slip may fit by coincidence.
        pairs = zip(self.model.params.values(), self.theta, strict=True)
        nearby = np.array([t if d.discrete else d.move(t, 0.3) for d, t in pairs])
        if slips and self.model.region.contains(nearby[:, None])[0]:
            with suppress(InputError):
                slips = [slip for slip in self._slips(nearby)[1] if slip in slips]
        hint = f", as if the sampler used {slips[0]}" if slips else ""
        return f" Its draws fit {listed(self.model.named(fitted), 4)}{hint}."

    def _slips(self, theta: Floats) -> tuple[Floats | None, list[str]]:
        fits = fit_samples(
            self.model, ModelCell(self.model, theta, 16 * self.cell.n, 0).samples(0, 1)
        )
        fitted, se = fits.theta[:, 0], np.nan_to_num(fits.se[: len(theta), 0])
        reach = np.maximum(4 * se, 2e-3 * np.abs(fitted))
        if not fits.success[0] or (np.abs(fitted - theta) < reach).all():
            return None, []
        return fitted, [
            f"{text.format(name)} for {name}"
            for name, true, value, near in zip(self.model.params, theta, fitted, reach, strict=True)
            for text, slip in _MISREADINGS.items()
            if abs(slip(true) - value) < near < abs(true - value)
        ]
