"""The log-likelihood of an estimate on its own sample, and by how much a maximum exceeds it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.checks.evidence import Witness
from mlesim.distributions import Distribution, Domain, Samples
from mlesim.inference import Fits, climb_from
from mlesim.inference.profile import profile_values

#: A gain of 1e-3 is an error of sqrt(2e-3) = 0.045 standard errors.
GAIN_TOLERANCE = 1e-3
#: A derived quantity within this many standard errors of the MLE's loses under 1e-8.
_SAME_ESTIMATE = 1e-4
#: The rounding in a sum of log-densities, relative to its size: a few hundred last digits.
_SUM_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class Gaps:
    """For each sample, an attained maximum, and by how much it is likelier than the estimate.

    The gain is NaN where there is no such maximum, and infinite where the estimate is missing.
    """

    theta: Floats
    gain: Floats

    def worst(self, tolerance: float = GAIN_TOLERANCE) -> int | None:
        """The sample with the greatest gain, if that is over the tolerance."""
        return int(np.nanargmax(self.gain)) if (self.gain > tolerance).any() else None

    def witness(
        self, model: Distribution, samples: Samples, estimates: Floats, row: int
    ) -> Witness:
        pairs = zip(model.names, estimates[:, row].tolist(), strict=False)
        estimate = {name: value for name, value in pairs if not np.isnan(value)}
        better = model.named(self.theta[:, row])
        there = dict(zip(model.names, model.quantities(self.theta)[:, row].tolist(), strict=True))
        alike = {name: there[name] for name in estimate} or better
        gain = float(self.gain[row])
        return Witness(samples.one(row), estimate, better, gain, better_estimate=alike)


def is_member(model: Distribution, theta: Floats) -> Bools:
    return _in_domains(model, theta) & model.region.contains(theta)


def _in_domains(model: Distribution, theta: Floats) -> Bools:
    pairs = zip(model.params.values(), theta, strict=True)
    inside: Bools = np.all(
        [np.isfinite(t) & (d.circular | d.contains(t)) for d, t in pairs], axis=0
    )
    return inside


def gains(maxima: Floats, claimed: Floats) -> Floats:
    """The differences, less what rounding in a sum of that size can explain."""
    with np.errstate(invalid="ignore"):
        gain: Floats = maxima - claimed
        return np.where(gain > 0, np.maximum(gain - _SUM_ROUNDING * np.abs(maxima), 0), gain)


def loglik_at(fits: Fits, estimates: Floats, wanted: Bools | bool = True) -> Floats:
    """The log-likelihood that each estimate stands for: -inf if it is missing, NaN if not wanted.

    `estimates` has a row for each of the model's names, or just for its parameters, with NaN for
    what is not reported. The parameters are judged together, with the unreported ones maximised.
    Each derived quantity is judged by its profile, and the least likely of all these counts.
    """
    size, count = fits.theta.shape
    missing = np.isnan(estimates).all(axis=0)
    wanted = np.broadcast_to(wanted, count)
    values = np.where(wanted & missing, -np.inf, np.nan)
    given = ~np.isnan(estimates[:size])
    if (whole := wanted & given.all(axis=0)).any():
        values[whole] = _at_whole_thetas(fits, np.where(whole, estimates[:size], np.nan))[whole]
    if len(rows := np.flatnonzero(wanted & given.any(axis=0) & ~whole)):
        theta = np.where(given, estimates[:size], fits.peaks.point)[:, rows]
        values[rows] = -np.inf
        inside = _in_domains(fits.model, theta)
        theta, rows = theta[:, inside], rows[inside]
        if len(rows):
            lengths, held = fits.lengths[:, rows], given[:, rows]
            peaks = climb_from(fits.likelihood, theta, rows, lengths=lengths, held=held)
            # The values filled in may break a joint constraint, which is not the estimate's fault.
            impossible = (peaks.value == -np.inf) & fits.model.region.contains(theta)
            values[rows] = np.where(peaks.found | impossible, peaks.value, np.nan)
    for j in range(size, len(estimates)):
        reported = wanted & np.isfinite(estimates[j]) & fits.peaks.found
        same = np.abs(estimates[j] - fits.estimate[j]) < _SAME_ESTIMATE * fits.se[j]
        values[reported & same] = np.fmin(values, fits.loglik)[reported & same]
        if len(rows := np.flatnonzero(reported & ~same & ~is_implied(fits, estimates, j))):
            values[rows] = np.fmin(values[rows], profile_values(fits, j, estimates[j, rows], rows))
    return values


def is_implied(fits: Fits, estimates: Floats, j: int) -> Bools:
    """Where a derived quantity follows from the estimate's parameters, and so is as likely.

    Its profile could say otherwise if the estimate labels a mixture's components in another order.
    """
    own = fits.model.quantities(estimates[: len(fits.theta)])[j]
    return np.asarray(np.abs(own - estimates[j]) <= _SAME_ESTIMATE * np.fmax(fits.se[j], 0))


def _off_open_edges(domain: Domain, values: Floats) -> Floats:
    """An estimate such as a rate of 0 stands for the limit that it is."""
    on_edge = np.isfinite(values) & (domain.edge_distance(values) == 0)
    return np.where(on_edge, np.clip(values, *domain.extremes), values)


def _at_whole_thetas(fits: Fits, theta: Floats) -> Floats:
    """An estimate on an end of the support may have rounded to just outside it."""
    values = np.where(np.isnan(theta).any(axis=0), np.nan, -np.inf)
    theta = np.array(
        [_off_open_edges(d, t) for d, t in zip(fits.model.params.values(), theta, strict=True)]
    )
    ulps = 4 * np.spacing(np.abs(theta).max(axis=0))
    size = len(theta)
    nudges = np.vstack([np.zeros(size), np.eye(size), -np.eye(size), 1 - 2 * np.eye(size)])
    for nudge in nudges:
        moved = theta + nudge[:, None] * ulps
        rows = np.flatnonzero((values == -np.inf) & is_member(fits.model, moved))
        if len(rows):
            values[rows] = fits.likelihood.value(np.ascontiguousarray(moved[:, rows]), rows)
    return values
