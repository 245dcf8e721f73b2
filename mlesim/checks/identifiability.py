"""Whether another theta gives the same distribution: nearby, along a direction, or far away."""

from __future__ import annotations

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.checks.bands import FAR
from mlesim.checks.theory import FIRST_N
from mlesim.checks.wording import listed
from mlesim.fitting import climb_from, fit_samples
from mlesim.fitting.search import Search
from mlesim.models import Likelihood, Samples
from mlesim.models.information import cramer_rao, score_moments
from mlesim.models.likelihood import FunctionLikelihood
from mlesim.simulation.cell import Cell

_FITTED = 12


def why_not_identified(cell: Cell, samples: Samples) -> str | None:
    """`samples` are many data sets of the cell."""
    if flat := _flat_direction(cell):
        return flat
    likelihood = cell.model.likelihood(samples)
    rows = likelihood.rows(None)
    if len(np.unique(_at(likelihood, cell.theta, rows))) <= 2 * len(cell.theta):
        return None  # Data with so little variety cannot tell any two thetas apart.
    for other in (*_other_choices(cell), *_far_twins(cell, samples, likelihood)):
        if all(
            np.abs(_gaps(likelihood, other, cell.theta, some)).max() < 1e-3
            for some in (rows[:4], rows)
        ):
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


def _flat_direction(cell: Cell) -> str | None:
    moments, names = score_moments(cell.model, cell.theta, FIRST_N), list(cell.model.params)
    continuous = np.array([not domain.discrete for domain in cell.model.params.values()])
    unused = np.eye(len(names))[:, continuous & (np.diag(moments.information) == 0)]
    unused = unused[:, [_has_no_effect(cell, column) for column in unused.T]]
    directions = np.hstack([moments.unidentified, unused])
    if not directions.size:
        return None
    involved = np.abs(directions[:, 0]) > 1e-4 * np.abs(directions[:, 0]).max()
    steps = (directions[:, 0] * moments.units)[involved]
    moves = zip(np.array(names)[involved], steps / steps[0], strict=True)
    return (
        "Theta is not identified: the Fisher information is singular, and the likelihood is flat "
        f"in the direction ({', '.join(f'{name} {step:+.4g}' for name, step in moves)}). Fix one "
        "of those parameters, or write the model in the combination that the data determine."
    )


def _has_no_effect(cell: Cell, axis: Floats) -> bool:
    """A score of 0 is not enough: a parameter that only moves the support has one too."""
    likelihood, j = cell.model.likelihood(cell.samples(0, 8)), int(axis.argmax())
    moved = likelihood.domains[j].move(
        cell.theta[j], np.array([-1.0, 1.0]) * (1 + abs(cell.theta[j]))
    )
    others = [np.where(axis > 0, value, cell.theta) for value in moved if value != cell.theta[j]]
    gaps = [_gaps(likelihood, other, cell.theta, likelihood.rows(None)) for other in others]
    return bool(gaps) and not np.any(gaps)


def _other_choices(cell: Cell) -> list[Floats]:
    axes = np.eye(len(cell.theta), dtype=bool)
    return [
        np.where(axis, value, cell.theta)
        for axis, domain, true in zip(axes, cell.model.params.values(), cell.theta, strict=True)
        for value in (domain.values or ())[:1000]
        if value != true
    ]


def _far_twins(cell: Cell, samples: Samples, likelihood: Likelihood) -> list[Floats]:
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
    # A twin, such as a mixture's other labelling, ties with the fit but need never be chosen.
    peaks, group = Search(model, few).many_climbs(np.arange(2))
    tied = peaks.found & (np.abs(peaks.value - fits.loglik[group]) < 1e-4)
    points = np.hstack([fits.theta[:, fits.success], peaks.theta[:, tied]])
    far = np.nan_to_num(distance(points), posinf=0)
    if far.max() <= (FAR if regular else 0):
        return []
    k, rows = [int(far.argmax())], np.arange(4 * size + 4)
    true = _at(likelihood, theta, rows)

    def closeness(points: Floats, _: Ints) -> Floats:
        values = likelihood.value(
            np.repeat(points, len(rows), axis=1), np.tile(rows, points.shape[1])
        )
        return np.asarray(-((values.reshape(-1, len(rows)) - true) ** 2).sum(axis=1))

    search = FunctionLikelihood(closeness, likelihood.domains, 1, cell.n)
    twin = climb_from(search, points[:, k], lengths=fits.lengths[:, :1]).theta
    return [twin[:, 0]] if far.max() / 2 < distance(twin)[0] < np.inf else []
