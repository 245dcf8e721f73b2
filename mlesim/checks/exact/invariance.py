"""Invariance: g(estimate) is the MLE of g(theta), as found afresh in the coordinates g."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.checks.evidence import Refits
from mlesim.checks.exact.higher_maxima import Comparison
from mlesim.checks.exact.loglik_gap import (
    GAIN_TOLERANCE,
    Gaps,
    gains,
    is_implied,
    is_member,
    loglik_at,
)
from mlesim.distributions import Distribution
from mlesim.distributions.domains import Domain, choice, positive, real
from mlesim.distributions.likelihood import FunctionLikelihood
from mlesim.inference import Fits, Kind, climb_from
from mlesim.inference.coordinates import Coordinates


class Chart(ABC):
    """New coordinates phi, built on each parameter's free one: its log, its logit or itself.

    They are measured from `anchor`, (p, B), so that no digits are lost at a far origin. A parameter
    from a finite set is relabelled in reverse order.
    """

    title: str
    domain, origin = real, 0.0

    def __init__(self, fits: Fits, anchor: Floats) -> None:
        self.fits, self.params, self.anchor = fits, fits.model.params, anchor
        self.smooth = np.array([not domain.discrete for domain in self.params.values()])
        self.lengths = Coordinates.of(fits.likelihood.domains, fits.lengths).lengths

    @abstractmethod
    def steps(self, phi: Floats) -> Floats:
        """From the anchor, in the free coordinates of the continuous parameters."""

    @abstractmethod
    def shown(self, theta: Floats) -> dict[str, Floats]:
        """The new coordinates of `theta`, by label."""

    def theta(self, phi: Floats, rows: Ints) -> Floats:
        theta, steps = -phi, np.zeros_like(phi)
        steps[self.smooth] = self.steps(phi[self.smooth])
        for j, domain in enumerate(self.params.values()):
            if self.smooth[j]:
                theta[j] = domain.move(self.anchor[j, rows], steps[j] * self.lengths[j, rows])
        return theta

    def refit(self) -> tuple[Floats, Floats]:
        """Climb from the anchor: the maxima as thetas, and their log-likelihoods.

        Those are NaN unless the sample has an MLE, and the climb ends no higher than that.
        """
        whole = self.fits.likelihood
        domains = [
            choice(*np.negative(d.values)) if d.values else self.domain for d in whole.domains
        ]
        likelihood = FunctionLikelihood(
            lambda phi, rows: whole.value(self.theta(phi, rows), rows),
            domains,
            whole.count,
            whole.n,
        )
        likelihood.nonsmooth, likelihood.weights, each = (
            whole.nonsmooth,
            whole.weights,
            whole.rows(None),
        )
        highest = np.where(self.fits.peaks.kind == Kind.ATTAINED, self.fits.loglik, np.inf)
        start = np.where(self.smooth[:, None], self.origin, -self.anchor)
        peaks = climb_from(likelihood, start, rivals=each, to_beat=highest)
        usable = peaks.found & (peaks.value < highest + GAIN_TOLERANCE) & (highest < np.inf)
        return self.theta(peaks.point, each), np.where(usable, peaks.value, np.nan)

    def free(self, theta: Floats) -> dict[str, Floats]:
        """Each parameter's free coordinate, by label."""
        pairs = zip(self.params.items(), theta, self.anchor, self.lengths, strict=True)
        return dict(_free(name, domain, *rest) for (name, domain), *rest in pairs)


def _free(
    name: str, domain: Domain, x: Floats, anchor: Floats, length: Floats
) -> tuple[str, Floats]:
    if domain.discrete:
        return f"-{name}", -x
    if not domain.bounded:
        return f"{name} standardised", domain.difference(x, anchor) / length
    if np.isfinite([domain.low, domain.high]).all():
        return f"logit {name}", np.log(x - domain.low) - np.log(domain.high - x)
    return f"log {name}", np.log(domain.unit(x))


class LogChart(Chart):
    """Log and logit, and on the whole line the inverse hyperbolic sine."""

    title = "log"

    def steps(self, phi: Floats) -> Floats:
        bounded = np.array([domain.bounded for domain in self.params.values()])
        return np.where(bounded[self.smooth, None], phi, np.sinh(phi))

    def shown(self, theta: Floats) -> dict[str, Floats]:
        pairs = zip(self.params.values(), self.free(theta).items(), strict=True)
        return dict((k, v) if d.bounded else (f"asinh({k})", np.arcsinh(v)) for d, (k, v) in pairs)


class ReciprocalChart(Chart):
    title = "reciprocal"
    domain, origin = positive, 1.0

    def steps(self, phi: Floats) -> Floats:
        return -np.log(phi)

    def shown(self, theta: Floats) -> dict[str, Floats]:
        pairs = zip(self.params.items(), self.free(theta).items(), strict=True)
        return {
            f"1 / {name}" if (domain.low, domain.high) == (0, np.inf) else f"exp(-{k})": np.exp(-v)
            for (name, domain), (k, v) in pairs
            if not domain.discrete
        }


class SumChart(Chart):
    """The running sums of the free coordinates."""

    title = "mixed"

    def steps(self, phi: Floats) -> Floats:
        return np.diff(phi, axis=0, prepend=0)

    def shown(self, theta: Floats) -> dict[str, Floats]:
        free = [
            pair for pair, kept in zip(self.free(theta).items(), self.smooth, strict=True) if kept
        ]
        return {f"{free[0][0]} + {free[1][0]}": free[0][1] + free[1][1]}


@dataclass(frozen=True, eq=False)
class Refitted:
    """The fresh fits in one system of coordinates."""

    title: str
    gaps: Gaps
    pairs: tuple[Refits, ...]


def refit_afresh(compared: Comparison, truth: Floats | None = None) -> list[Refitted]:
    """Fit each sample in other coordinates, and compare likelihoods, since maxima can tie.

    The fits start from `truth`, or else a little off the built-in fit, and never from the estimate.
    A derived quantity is judged by its profile.
    """
    fits, estimates, model = compared.fits, compared.estimates, compared.fits.model
    with np.errstate(all="ignore"):
        anchor, size = _anchor(fits, truth), len(fits.theta)
        judged = (fits.peaks.kind == Kind.ATTAINED) & ~np.isnan(estimates).all(axis=0)
        has_params = ~np.isnan(estimates[:size]).all()
        claimed = loglik_at(fits, estimates[:size] if has_params else estimates, judged)
        own = np.where(np.isnan(estimates[:size]), fits.theta, estimates[:size])
        continuous = sum(not domain.discrete for domain in model.params.values())
        found = []
        charts = [LogChart(fits, anchor), ReciprocalChart(fits, anchor), SumChart(fits, anchor)]
        # Where the maximum needs a solver, a search for it is slow, so it is made only once.
        for chart in charts[: 1 if model.is_solved_exactly else continuous + 1]:
            theta, loglik = chart.refit()
            gain, fresh = gains(loglik, claimed), chart.shown(theta)
            pairs = (Refits(k, values, fresh[k], gain) for k, values in chart.shown(own).items())
            found.append(Refitted(chart.title, Gaps(theta, gain), tuple(pairs)))
        for j in range(size, len(estimates)):
            if not np.isnan(estimates[j]).all():
                alone = np.where(np.arange(len(estimates))[:, None] == j, estimates, np.nan)
                implied = is_implied(fits, estimates, j)
                own_value = np.where(implied, claimed, loglik_at(fits, alone, judged & ~implied))
                gain = gains(loglik, own_value)
                pair = Refits(model.names[j], estimates[j], model.quantities(theta)[j], gain)
                found.append(Refitted(model.names[j], Gaps(theta, gain), (pair,)))
    return found


def is_derived_apart(model: Distribution, fresh: Refitted, found: list[Refitted]) -> bool:
    """Whether the first fit that beats the estimate is that of a derived quantity alone."""
    return fresh.title in model.derived and not np.isnan(found[0].gaps.gain).all()


def why_not_invariant(model: Distribution, fresh: Refitted, found: list[Refitted]) -> str:
    """The cause, for the first of `found` in which the estimate is beaten."""
    if is_derived_apart(model, fresh, found):
        return f"The parameters are at the maximum, but {fresh.title} is not their function."
    return (
        "That only follows from `maximum`: the estimate is not the MLE in any coordinates. The "
        "estimator may still follow a change of parameters in its own way."
    )


def _anchor(fits: Fits, truth: Floats | None) -> Floats:
    """Possible for the data, and off the edges, where a log or a logit is infinite."""
    anchor = fits.theta.copy() if truth is None else np.tile(truth[:, None], len(fits.loglik))
    for j, domain in enumerate(fits.model.params.values()):
        if not domain.discrete:
            anchor[j] = np.where(domain.edge_distance(anchor[j]) > 0, anchor[j], domain.centre)
        anchor[j] = np.where(np.isfinite(anchor[j]), anchor[j], domain.centre)
    anchor = fits.model.region.repaired(anchor, fits.lengths)
    if truth is not None:
        return anchor
    moved = anchor + np.nan_to_num(fits.se[: len(anchor)]) / 2
    moved = np.where(is_member(fits.model, moved), moved, anchor)
    return np.where(np.isfinite(fits.likelihood.value(moved)), moved, anchor)
