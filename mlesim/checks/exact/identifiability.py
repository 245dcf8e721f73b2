"""Whether another theta gives the same distribution: nearby, along a direction, or far away."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.checks.reference import FIRST_N
from mlesim.checks.wording import listed
from mlesim.distributions import Likelihood, Samples
from mlesim.distributions.information import cramer_rao, score_moments
from mlesim.distributions.labels import in_order
from mlesim.distributions.likelihood import FunctionLikelihood
from mlesim.inference import climb_from, fit_samples
from mlesim.inference.multistart.search import Search
from mlesim.simulation.cell import ModelCell

_FITTED = 12
#: A normal estimate lies further from theta than this with a chance of 2e-9.
_FAR_SDS = 6.0
#: Two thetas give the same law if no data set's log-likelihood tells them apart by this much.
_SAME_LOGLIK = 1e-3
#: The finite steps along a null direction, in one observation's standard deviations. The shorter
#: is for a ridge that soon leaves the domains.
_STEPS = (1.0, -1.0, 0.25, -0.25)
#: Stands for the infinite gap in log-likelihood where a theta makes a data set impossible.
_IMPOSSIBLE_GAP = 1e10


def why_not_identified(cell: ModelCell, samples: Samples) -> str | None:
    """`samples` are many data sets of the cell."""
    likelihood = cell.model.constrained_likelihood(samples)
    if flat := _flat_direction(cell, likelihood):
        return flat
    rows = likelihood.rows(None)
    if len(np.unique(_at(likelihood, cell.theta, rows))) <= 2 * len(cell.theta):
        return None  # Data with so little variety cannot tell any two thetas apart.
    for other in (*_other_choices(cell), *_far_equivalents(cell, samples, likelihood)):
        if _same_law(likelihood, other, cell.theta):
            return (
                f"Theta is not identified: {listed(cell.model.named(other), 5)} gives the same "
                f"likelihood as the true theta on all of {samples.count:,} data sets. Use "
                "model.restrict to keep only one of the two."
            )
    return None


def _at(likelihood: Likelihood, theta: Floats, rows: Ints) -> Floats:
    return likelihood.value(np.repeat(theta[:, None], len(rows), axis=1), rows)


def _gaps(likelihood: Likelihood, other: Floats, theta: Floats, rows: Ints) -> Floats:
    return _at(likelihood, other, rows) - _at(likelihood, theta, rows)


def _same_law(likelihood: Likelihood, other: Floats, theta: Floats) -> bool:
    rows = likelihood.rows(None)
    return all(
        np.abs(_gaps(likelihood, other, theta, some)).max() < _SAME_LOGLIK
        for some in (rows[:4], rows)
    )


def _flat_direction(cell: ModelCell, likelihood: Likelihood) -> str | None:
    """Singular information is not enough: the law may still change, at a higher order."""
    moments, names = score_moments(cell.model, cell.theta, FIRST_N), np.array([*cell.model.params])
    for direction in moments.null_directions.T:
        others = _along_ridge(likelihood, cell.theta, direction, moments.units)
        if any(_same_law(likelihood, other, cell.theta) for other in others):
            steps = (direction * moments.units)[direction != 0]
            moves = zip(names[direction != 0], steps / steps[0], strict=True)
            return (
                "Theta is not identified: the likelihood stays flat over a finite step in the "
                f"direction ({', '.join(f'{name} {step:+.4g}' for name, step in moves)}). Fix one "
                "of those parameters, or write the model in the combination that the data "
                "determine."
            )
    return None


def _along_ridge(
    likelihood: Likelihood, theta: Floats, direction: Floats, units: Floats
) -> Iterator[Floats]:
    """Thetas with one parameter moved, and the rest refitted to restore the log-likelihoods."""
    from scipy.optimize import least_squares

    domains, lead = likelihood.domains, int(np.abs(direction).argmax())
    low, high = (np.transpose([domain.extremes for domain in domains]) - theta) / units
    free = np.array([not d.discrete and j != lead for j, d in enumerate(domains)])
    rows = likelihood.rows(None)[: 4 * len(theta) + 4]

    def gaps(values: Floats, moves: Floats) -> Floats:
        moves[free] = values
        found = _gaps(likelihood, theta + moves * units, theta, rows)
        return np.clip(np.nan_to_num(found, nan=_IMPOSSIBLE_GAP), -_IMPOSSIBLE_GAP, _IMPOSSIBLE_GAP)

    for step in _STEPS:
        moves = np.clip(
            step * direction / direction[lead], abs(step) * low / 2, abs(step) * high / 2
        )
        if moves[lead] == 0:
            continue
        if free.any():
            bounds = low[free], high[free]
            moves[free] = least_squares(gaps, moves[free], bounds=bounds, args=(moves,)).x
        yield theta + moves * units


def _other_choices(cell: ModelCell) -> list[Floats]:
    axes = np.eye(len(cell.theta), dtype=bool)
    return [
        np.where(axis, value, cell.theta)
        for axis, domain, true in zip(axes, cell.model.params.values(), cell.theta, strict=True)
        for value in (domain.values or ())[:1000]
        if value != true
    ]


def _far_equivalents(cell: ModelCell, samples: Samples, likelihood: Likelihood) -> list[Floats]:
    """From the estimate furthest from theta, the nearest point with theta's log-likelihoods."""
    model, theta, size = cell.model, cell.theta, len(cell.theta)
    few = samples.take(slice(0, _FITTED))
    fits = fit_samples(model, few)
    if not fits.success.any() or all(domain.discrete for domain in model.params.values()):
        return []

    def distance(points: Floats) -> Floats:
        pairs = zip(model.params.values(), points, theta, strict=True)
        gaps = np.abs([domain.difference(values, true) for domain, values, true in pairs])
        return np.asarray((gaps / units[:, None]).max(axis=0))

    units = cramer_rao(model, theta, cell.n)[:size]
    regular = np.isfinite(units).all()
    units = np.where(
        np.isfinite(units), units, np.median(fits.peaks.units[:, fits.success], axis=1)
    )
    # An equivalent theta, as with swapped labels, ties with the fit but may never be chosen.
    peaks, group = Search(model, few).many_climbs(np.arange(2))
    tied = peaks.found & (np.abs(peaks.value - fits.loglik[group]) < 1e-4)
    points = in_order(model, np.hstack([fits.theta[:, fits.success], peaks.theta[:, tied]]), theta)
    far = np.nan_to_num(distance(points), posinf=0)
    if far.max() <= (_FAR_SDS if regular else 0):
        return []
    k, rows = [int(far.argmax())], np.arange(4 * size + 4)
    true = _at(likelihood, theta, rows)

    def closeness(points: Floats, _: Ints) -> Floats:
        values = likelihood.value(
            np.repeat(points, len(rows), axis=1), np.tile(rows, points.shape[1])
        )
        return np.asarray(-((values.reshape(-1, len(rows)) - true) ** 2).sum(axis=1))

    search = FunctionLikelihood(closeness, likelihood.domains, 1, cell.n)
    other = climb_from(search, points[:, k], lengths=fits.lengths[:, :1]).theta
    other = in_order(model, other, theta)
    return [other[:, 0]] if far.max() / 2 < distance(other)[0] < np.inf else []
