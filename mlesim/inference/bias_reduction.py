"""Estimates without the MLE's bias of order 1/n: Cox and Snell's correction, and Firth's."""

import copy
from dataclasses import replace
from functools import partial

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions import Distribution, Samples
from mlesim.distributions.expectations.base import Expectations
from mlesim.distributions.labels import in_order
from mlesim.inference.adjusted_score import solve
from mlesim.inference.algebra import turned_back
from mlesim.inference.coordinates import Coordinates
from mlesim.inference.expected import ModelExpectations
from mlesim.inference.fits import Fits, fit_samples
from mlesim.inference.multistart.search import Search
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.optimizer_state import Kind, OptimizerState, Peaks
from mlesim.inference.penalised import PenalisedLikelihood

_IRREGULAR = (
    "The model is not regular at the maximum likelihood estimate, or its information is singular "
    "there, so that estimate has no bias of order 1/n to remove."
)
_OUTSIDE = (
    "The Cox-Snell correction leads out of the domain, since the bias is too large for a "
    'first-order formula. method="firth" may have a solution.'
)
_NO_ROOT = "Firth's adjusted score has no root inside the domain that a search could find."
#: Differences for a derived quantity's bias span this share of a standard error.
_DIFFERENCE = 1e-3
#: The estimates at which to test for a penalty.
_TESTED = 5


def cox_snell(maxima: Fits, samples: Samples) -> Fits:
    """Each quantity's MLE less its bias there. An MLE on an edge has no such bias, and stays."""
    model, peaks = maxima.model, maxima.peaks.take(maxima.likelihood.rows(None))
    expectations = ModelExpectations(model, samples)
    expectations.require_regular(maxima.lengths)
    rows = np.flatnonzero(maxima.success & ~peaks.on_boundary)
    theta, units = peaks.theta[:, rows], peaks.units[:, rows]
    expected = expectations.at(theta, units, rows, needs_bias=True)
    change = turned_back(expected.covariance, expected.adjustment) * units
    regular = expected.regular & np.isfinite(change).all(axis=0)
    space = Coordinates.of(maxima.likelihood.domains, maxima.lengths[:, rows])
    corrected = np.where(space.bounded, theta + change, space.move(theta, change / space.lengths))
    inside = regular & model.region.contains(corrected)
    inside &= np.all(
        [d.edge_distance(t) > 0 for d, t in zip(space.domains, corrected, strict=True)], axis=0
    )

    kept, moved = rows[inside], corrected[:, inside]
    there = expectations.at(moved, space.units(corrected)[:, inside], kept, needs_bias=False)
    _settle(maxima, peaks, kept, moved, np.where(there.centred, there.covariance, np.nan))
    _fail(peaks, rows[~inside])
    reasons = dict.fromkeys(rows[~inside].tolist(), _OUTSIDE)
    reasons |= dict.fromkeys(rows[~regular].tolist(), _IRREGULAR)
    quantities = model.quantities(peaks.theta).copy()
    if model.derived:
        axes = expected.root[..., inside] * units[:, None, inside]
        derived = _less_bias(model, theta[:, inside], change[:, inside], axes)
        quantities[len(theta) :, kept] = derived[len(theta) :]
    return replace(
        maxima, peaks=peaks, reasons=reasons, quantities=quantities, profiled_fits=lambda: maxima
    )


def _less_bias(model: Distribution, theta: Floats, change: Floats, axes: Floats) -> Floats:
    """Functions of the MLE less their biases, which come from theta's bias and from its variance.

    `change` is minus theta's bias, and `axes` times their transpose is its covariance.
    """
    centre = model.quantities(theta)

    def either_side(step: Floats) -> Floats:
        return np.array([model.quantities(theta + side * _DIFFERENCE * step) for side in (1, -1)])

    up, down = either_side(change)
    bends = sum((either_side(axis) - centre).sum(axis=0) for axis in axes.transpose(1, 0, 2))
    return np.asarray(centre + (up - down) / (2 * _DIFFERENCE) - bends / (2 * _DIFFERENCE**2))


def firth(model: Distribution, samples: Samples, near: Floats | None = None) -> Fits:
    """The root of the adjusted score. Where none is inside the domain, an MLE on its edge stays.

    It is sought from the MLE, and from an ordinary theta where that fails or does not exist. With
    one peak the order does not matter, and the MLE is seldom needed.
    """
    search = Search(model, samples)
    starts, rows = search.starts, search.likelihood.rows(None)
    expectations = ModelExpectations(model, samples)
    expectations.require_regular(starts.lengths)
    peaks = Peaks.at(OptimizerState.beginning(starts.ordinary), np.ones_like(starts.ordinary))
    fits, objective = (
        Fits(model, search, peaks),
        Objective.of(search.likelihood, rows, starts.lengths),
    )

    def attempt(start: Floats, chosen: Ints, source: Expectations = expectations.quick) -> Bools:
        """Returns which starts were irregular."""
        roots = solve(objective.take(chosen), source, start)
        ordered = in_order(model, roots.theta)
        if (swapped := roots.found & (ordered != roots.theta).any(axis=0)).any():
            roots.put(swapped, solve(objective.take(chosen[swapped]), source, ordered[:, swapped]))
        solved = roots.take(roots.found)
        _settle(fits, peaks, chosen[roots.found], solved.theta, solved.covariance)
        return roots.irregular

    first = starts.ordinary if near is None and model.single_peaked else near
    if first is not None:
        attempt(first, rows)
    reasons: dict[int, str] = {}
    if len(rest := rows[~peaks.found]):
        maxima = fit_samples(model, samples.take(rest))
        inner = maxima.success & ~maxima.peaks.on_boundary
        chosen, start = rest[inner], maxima.theta[:, inner]
        again = attempt(start, chosen)
        irregular = chosen[again][attempt(start[:, again], chosen[again], expectations.careful)]
        if first is None:
            chosen = np.setdiff1d(rows[~peaks.found], irregular)
            attempt(starts.ordinary[:, chosen], chosen)
        unsolved = ~peaks.found[rest]
        peaks.put(rest[unsolved], maxima.peaks.take(unsolved))
        _fail(peaks, rest[unsolved & inner])
        errors = maxima.likelihood.errors
        search.likelihood.errors |= {
            int(rest[k]): text for k, text in errors.items() if unsolved[k]
        }
        reasons = dict.fromkeys(rest[unsolved & inner].tolist(), _NO_ROOT)
        reasons |= dict.fromkeys(irregular.tolist(), _IRREGULAR)
    profiled = partial(_profiled, fits, samples, expectations.quick)
    return replace(fits, reasons=reasons, profiled_fits=profiled)


def _profiled(fits: Fits, samples: Samples, expectations: Expectations) -> Fits:
    """The maxima of the penalised likelihood if these are they, and else those of the plain one."""
    rows = np.flatnonzero(fits.peaks.found & ~fits.peaks.on_boundary)
    penalised = PenalisedLikelihood(fits.likelihood, expectations, fits.lengths)
    if not (len(rows) and penalised.is_firths(fits.theta[:, rows[:_TESTED]], rows[:_TESTED])):
        return fit_samples(fits.model, samples)
    search, peaks = copy.copy(fits.search), fits.peaks.take(penalised.rows(None))
    search.likelihood, peaks.value[rows] = penalised, penalised.value(fits.theta[:, rows], rows)
    _fail(peaks, np.flatnonzero(peaks.on_boundary))
    return Fits(fits.model, search, peaks)


def _settle(fits: Fits, peaks: Peaks, rows: Ints, theta: Floats, covariance: Floats) -> None:
    """Put new estimates in place for these samples."""
    space = Coordinates.of(fits.likelihood.domains, fits.lengths[:, rows])
    peaks.theta[:, rows] = peaks.point[:, rows] = theta
    peaks.units[:, rows], peaks.covariance[..., rows] = space.units(theta), covariance
    peaks.value[rows] = fits.likelihood.value(theta, rows)
    peaks.kind[rows] = np.where(peaks.found[rows], peaks.kind[rows], Kind.ATTAINED)


def _fail(peaks: Peaks, rows: Ints) -> None:
    peaks.theta[:, rows] = peaks.value[rows] = peaks.covariance[..., rows] = np.nan
    peaks.kind[rows] = Kind.UNKNOWN
