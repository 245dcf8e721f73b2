"""Find where the MLE of a wrong model converges: the root of E[U] = 0 under the true law."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.compiler import Derivatives
from mlesim.distributions import Distribution, Likelihood, Samples
from mlesim.distributions.information.scores import IntegratedScores
from mlesim.errors import InputError, whole_number
from mlesim.inference import Status, fit_samples
from mlesim.simulation.cell import Cell
from mlesim.simulation.estimators import MaximumLikelihood, mle
from mlesim.simulation.estimators.conversion import allows, batches_for
from mlesim.simulation.pseudo_truth import PseudoTruth
from mlesim.simulation.sources import DataSource, Origin, source_at
from mlesim.thread_limits import one_thread

#: They give theta* to a 2,000th of one observation's standard deviation.
OBSERVATIONS = 2**22
#: With fewer, the data sets would be too small for their fits to be near theta*.
FEWEST_OBSERVATIONS = 2**16
#: The data sets that are held in memory together. The first such group is the pilot.
_GROUP = 16
_MOST_STEPS = 30
#: Newton's method on a quadrature ends at a step of this many standard deviations.
_EXACT_STEP = 1e-9
#: Standard errors that noise exceeds with a probability below 1e-5.
_NOISE = 4.5
#: A Hessian that is further than this share from the slope of the mean score has missed a kink.
_KINK = 0.1
#: That slope is taken over this many standard errors of one data set's estimate, on each side.
_SLOPE_STEP = 2.0
#: If the scores have a variance, none of 128 or more data sets holds this share of their squares:
#: for normal scores, it would take one of six standard deviations.
_DOMINANT_SHARE = 0.22
#: The data sets at each size from which a limit without a regular score is extrapolated.
_LARGE_FITS = 8


class NoLimitError(InputError):
    """The fitted model's MLE does not converge on these data."""


class PseudoTrueValues(dict[str, float]):
    """The values by name. `mcse` holds their Monte Carlo standard errors, 0 after quadrature."""

    mcse: dict[str, float]
    #: A = -E[Hessian] and B = var(score) for one unit of n, in `params` order.
    A: Floats
    B: Floats


def pseudo_true(
    model: Origin | str,
    theta: Mapping[str, Any],
    fitted: Distribution | MaximumLikelihood | str,
    *,
    observations: int = OBSERVATIONS,
    seed: int = 0,
) -> PseudoTrueValues:
    """Where the MLE of `fitted` converges on data from `model` at `theta`: a dict by name.

    It comes from quadrature where both models allow that, and otherwise from about this many
    simulated `observations`. Its attribute `mcse` holds the Monte Carlo standard errors, and `A`
    and `B` are the matrices of the limiting covariance A^-1 B A^-1 / n.
    """
    source = source_at(model, theta)
    method = fitted if isinstance(fitted, MaximumLikelihood) else mle(model=fitted)
    ready = method.at(source.model).fitted_model
    assert ready is not None
    observations = whole_number("observations", observations, FEWEST_OBSERVATIONS)
    found = find_pseudo_truth(source, ready, whole_number("seed", seed, 0), observations)
    values, square = PseudoTrueValues(found.values), np.outer(found.units, found.units)
    values.mcse = found.errors
    values.A, values.B = found.sensitivity / square, found.variability / square
    return values


def find_pseudo_truth(
    source: DataSource, fitted: Distribution, seed: int = 0, observations: int = OBSERVATIONS
) -> PseudoTruth:
    """For a prepared model. It raises `NoLimitError` if there is no theta*."""
    with one_thread(), np.errstate(all="ignore"):
        search = _Search(source, fitted, seed, observations)
        with suppress(np.linalg.LinAlgError):
            if found := search.by_scores():
                return found
        return search.by_fits()


class _Search:
    def __init__(
        self, source: DataSource, model: Distribution, seed: int, observations: int
    ) -> None:
        self._source, self._model = source, model
        #: The units of n in all the data sets together.
        self._total = max(observations // source.unit_size, FEWEST_OBSERVATIONS)
        # The root for data sets of size n may be off by the order of 1 / n, as at the start of a
        # series. This n keeps that below the Monte Carlo error. No study has a negative seed.
        self._cell = Cell(source, 2 * math.isqrt(self._total), -1 - seed)
        self._pilot = self._batches(self._cell, 0, _GROUP)
        self._estimates, self._status = self._fits(self._pilot)

    def _batches(self, cell: Cell, start: int, stop: int) -> list[Samples]:
        readable, refused = batches_for(self._model, cell.samples(start, stop))
        if refused:
            raise self._no_limit(next(iter(refused.values())).rstrip("."))
        return [batch for _, batch in readable]

    def _fits(self, batches: list[Samples]) -> tuple[Floats, Floats]:
        fits = [fit_samples(self._model, batch) for batch in batches]
        return np.hstack([f.theta for f in fits]), np.hstack([f.status for f in fits])

    def _no_limit(self, reason: str) -> NoLimitError:
        return NoLimitError(
            f"{self._model.name} has no pseudo-true value for {self._source.name} at "
            f"{self._source.label}: {reason}."
        )

    def _inside(self, theta: Floats) -> bool:
        return bool(allows(self._model, theta[:, None])[0])

    # By the score.

    def by_scores(self) -> PseudoTruth | None:
        """None unless theta* is a root of the mean score, inside the domain."""
        estimates = self._estimates[:, self._status == Status.OK]
        discrete = any(domain.discrete for domain in self._model.params.values())
        # If theta* is on an edge or at infinity, about half of the fits are, and a root is noise.
        if discrete or estimates.shape[1] < _GROUP - 1:
            return None
        pilot = [self._model.likelihood(batch) for batch in self._pilot]
        # The most likely of the fits, since their mean may lie between two labellings or peaks.
        pooled = [sum(part.value(_for_each(part, t)).sum() for part in pilot) for t in estimates.T]
        theta = estimates[:, np.argmax(pooled)]
        units = self._units(theta, estimates)
        hessian = _derivatives(pilot, theta, units).hessian.mean(axis=-1)
        smooth = not any(part.nonsmooth for part in pilot) or np.allclose(
            _slope(pilot, theta, units), hessian, 0, _KINK * _diagonal_products(hessian)
        )
        for _ in range(_MOST_STEPS):
            at = _derivatives(pilot, theta, units)
            hessian = at.hessian.mean(axis=-1) if smooth else _slope(pilot, theta, units)
            steps = np.linalg.solve(-hessian, at.score)
            theta = theta + units * steps.mean(axis=1)
            if not (np.isfinite(at.value).all() and self._inside(theta)):
                return None
            if (np.abs(steps.mean(axis=1)) < steps.std(axis=1) / _GROUP).all():
                exact = self._integrated(theta) if smooth else None
                return exact or self._simulated(theta, units, smooth)
        return None

    def _units(self, theta: Floats, estimates: Floats) -> Floats:
        """About one standard error of a data set's estimate."""
        spread = np.median(np.abs(estimates - theta[:, None]), axis=1)
        domains = self._model.params.values()
        room = [float(d.edge_distance(t)) for d, t in zip(domains, theta, strict=True)]
        return np.asarray(np.fmin(spread, np.array(room) / (2 * _SLOPE_STEP)))

    def _integrated(self, theta: Floats) -> PseudoTruth | None:
        true = self._source.with_likelihood()
        rule = None if true is None else true.model.quadrature(true.theta)
        # A model whose rows differ in their covariates or constants is not one row's model.
        if rule is None or not rule.resolved or self._model.family is None:
            return None
        if {*self._model.row_constants} - {*rule.samples.columns}:
            return None
        likelihood = self._model.likelihood(rule.as_rows())
        for _ in range(_MOST_STEPS):
            scores = IntegratedScores(likelihood, theta, rule)
            influence = np.asarray(np.linalg.inv(scores.curvature), dtype=float)
            step, units = influence @ scores.mean, np.diag(scores.basis)
            theta = theta + units * step
            if not self._inside(theta):
                return None
            if np.abs(step).max() < (_EXACT_STEP if likelihood.analytic else _EXACT_STEP**0.5):
                error = np.zeros(len(self._model.names))
                if not scores.finite.all():
                    return PseudoTruth.irregular(self._model, theta, error, exact=True)
                moments = scores.curvature, scores.information, *scores.shape(influence)
                return PseudoTruth(self._model, theta, error, units, *moments, exact=True)
        return None

    def _simulated(self, theta: Floats, units: Floats, smooth: bool) -> PseudoTruth | None:
        """One Newton step on all the data sets, from the pilot's root."""
        n, parts, hessians = self._cell.n, [], []
        for likelihoods in self._groups():
            at = _derivatives(likelihoods, theta, units)
            if not np.isfinite(at.value).all():
                return None
            parts.append(at.score)
            hessians.append(at.hessian.mean(-1) if smooth else _slope(likelihoods, theta, units))
        scores, information = np.hstack(parts), -np.mean(hessians, axis=0)
        influence, count = np.linalg.solve(information, scores), scores.shape[1]
        step, sd = influence.mean(axis=1), influence.std(axis=1)
        z = (influence - step[:, None]) / sd[:, None]
        theta = theta + units * step
        has_variance = (z**2).max() < _DOMINANT_SHARE * count
        if not (has_variance and self._inside(theta) and (np.abs(step) < _NOISE * sd).all()):
            return None
        # A data set is a sum of n terms. Shapes are shrunk toward 0 by their own noise.
        skewness, kurtosis = (
            moment - np.clip(moment, -noise, noise)
            for moment, noise in (
                ((z**3).mean(axis=1), _NOISE * math.sqrt(6 / count)),
                ((z**4).mean(axis=1) - 3, _NOISE * math.sqrt(24 / count)),
            )
        )
        moments = (
            information / n,
            np.atleast_2d(np.cov(scores)) / n,
            skewness * n**0.5,
            kurtosis * n,
        )
        noise = float(np.sqrt((z**2).var(axis=1).max() / count))
        found = PseudoTruth(self._model, theta, sd, units, *moments, exact=False, noise=noise)
        return replace(found, error=found.prediction(n * count).bound)

    def _groups(self) -> Iterator[list[Likelihood]]:
        for start in range(0, self._total // self._cell.n, _GROUP):
            batches = self._batches(self._cell, start, start + _GROUP) if start else self._pilot
            yield [self._model.likelihood(batch) for batch in batches]

    # By the fits.

    def by_fits(self) -> PseudoTruth:
        """From a few very large data sets, whose fits must lie closer together than the pilot's."""
        large = self._cell.at_size(self._total // _LARGE_FITS)
        small = self._estimates
        estimates = np.hstack(
            [self._fits(self._batches(large, k, k + 1))[0] for k in range(_LARGE_FITS)]
        )
        if 2 * np.isnan(estimates).any(axis=0).sum() >= _LARGE_FITS:
            raise self._no_limit("most of its fits to large samples fail")
        theta, error = np.empty(len(estimates)), np.empty(len(estimates))
        for j, (name, domain) in enumerate(self._model.params.items()):
            values = estimates[j, ~np.isnan(estimates[j])]
            on_edge = values[(domain.edge_distance(values) == 0) | np.isinf(values)]
            # On an edge, about half of the fits reach it, however large n is.
            if on_edge.size:
                theta[j], error[j] = on_edge[0], 0.0
                continue
            # Besides its noise, the median lags behind the limit by no more than the fits scatter.
            theta[j], error[j] = _median_and_scatter(values)
            if error[j] > _median_and_scatter(small[j])[1] * (self._cell.n / large.n) ** 0.1:
                raise self._no_limit(f"its estimate of {name} does not settle as n grows")
        shifted = self._model.quantities(theta[:, None] + np.diag(error))
        moves = np.nan_to_num(shifted - self._model.quantities(theta[:, None]))
        return PseudoTruth.irregular(self._model, theta, np.hypot.reduce(moves, axis=1), False)


def _median_and_scatter(values: Floats) -> tuple[float, float]:
    """The scatter is the distance from the median that three in four of the values keep within."""
    values = values[~np.isnan(values)]
    median = float(np.quantile(values, 0.5, method="nearest")) if values.size else math.nan
    if not math.isfinite(median):
        return median, math.inf
    return median, float(np.quantile(np.abs(values - median), 0.75, method="nearest"))


def _for_each(likelihood: Likelihood, values: Floats) -> Floats:
    return np.repeat(values[:, None], likelihood.count, axis=1)


def _derivatives(likelihoods: list[Likelihood], theta: Floats, units: Floats) -> Derivatives:
    parts = [one.derivatives(_for_each(one, theta), _for_each(one, units)) for one in likelihoods]
    return Derivatives(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))


def _slope(likelihoods: list[Likelihood], theta: Floats, units: Floats) -> Floats:
    """The slope of the mean score, which, unlike the mean Hessian, takes in its jumps at kinks."""

    def mean_score(at: Floats) -> Floats:
        scores = [one.score(_for_each(one, at), _for_each(one, units)) for one in likelihoods]
        return np.asarray(np.hstack(scores).mean(axis=1))

    steps = np.diag(_SLOPE_STEP * units)
    slope = np.array([mean_score(theta + step) - mean_score(theta - step) for step in steps])
    return np.asarray((slope + slope.T) / (4 * _SLOPE_STEP))


def _diagonal_products(matrix: Floats) -> Floats:
    sizes = np.sqrt(np.abs(np.diag(matrix)))
    return np.outer(sizes, sizes)
