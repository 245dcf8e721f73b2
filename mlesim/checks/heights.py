"""How high an estimate stands on the likelihood of its own sample, and what stands higher."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.checks.evidence import Witness
from mlesim.fitting import Fits, climb_from
from mlesim.fitting.profile import Profile
from mlesim.models import BaseModel, Domain, Samples

#: A gain of 1e-3 is an error of sqrt(2e-3) = 0.045 standard errors.
GAIN_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Rivals:
    """For each sample, the best theta that a search found, and by how much it beats the estimate.

    The gain is NaN where nothing can be said: there is no estimate, or no maximum to compare with.
    """

    theta: Floats
    gain: Floats

    def worst(self, tolerance: float = GAIN_TOLERANCE) -> int | None:
        """The sample with the greatest gain, if that is over the tolerance."""
        return int(np.nanargmax(self.gain)) if (self.gain > tolerance).any() else None

    def witness(self, model: BaseModel, samples: Samples, estimates: Floats, row: int) -> Witness:
        pairs = zip(model.names, estimates[:, row].tolist(), strict=False)
        estimate = {name: value for name, value in pairs if not np.isnan(value)}
        better = model.named(self.theta[:, row])
        return Witness(samples.one(row), estimate, better, float(self.gain[row]))


def is_member(model: BaseModel, theta: Floats) -> Bools:
    pairs = zip(model.params.values(), theta, strict=True)
    inside: Bools = np.all(
        [np.isfinite(t) & (d.circular | d.contains(t)) for d, t in pairs], axis=0
    )
    return inside


def gains(heights: Floats, claimed: Floats) -> Floats:
    """The differences, less what rounding in a sum of that size can explain."""
    with np.errstate(invalid="ignore"):
        gain: Floats = heights - claimed
        return np.where(gain > 0, np.maximum(gain - 1e-13 * np.abs(heights), 0), gain)


def height_of(fits: Fits, estimates: Floats, starts: list[Floats]) -> Floats:
    """The log-likelihood at each estimate, maximised from `starts` over what it does not report.

    `estimates` has a row for each of the model's names, or just for its parameters, with NaN for
    what is not reported.
    """
    size = len(fits.theta)
    reported = np.flatnonzero(~np.isnan(estimates).all(axis=1))
    held = reported[reported < size].tolist()
    if len(held) == size:
        return _with_rounding(fits, estimates[:size])
    if not held:
        heights = [profile_height(fits, j, estimates[j], fits.theta) for j in reported.tolist()]
        return np.min(heights, axis=0) if heights else np.full(estimates.shape[1], np.nan)
    best = np.full(estimates.shape[1], np.nan)
    for start in starts:
        theta = np.where(np.isnan(estimates[:size]), start, estimates[:size])
        rows = np.flatnonzero(is_member(fits.model, theta) & ~np.isnan(estimates[held]).any(axis=0))
        if len(rows):
            lengths = fits.lengths[:, rows]
            peaks = climb_from(fits.likelihood, theta[:, rows], rows, lengths=lengths, held=held)
            best[rows] = np.fmax(best[rows], np.where(peaks.found, peaks.value, np.nan))
    return best


def profile_height(fits: Fits, index: int, values: Floats, start: Floats) -> Floats:
    """The highest log-likelihood among the thetas at which a derived quantity has these values."""
    heights = np.full(len(values), np.nan)
    rows = np.flatnonzero(np.isfinite(values) & fits.success & is_member(fits.model, start))
    if len(rows):
        peaks = Profile(fits, fits.model.names[index]).at(values[rows], rows, start[:, rows])
        heights[rows] = np.where(peaks.found, peaks.value, np.nan)
    return heights


def _off_open_edges(domain: Domain, values: Floats) -> Floats:
    """An estimate such as a rate of 0 stands for the limit that it is."""
    on_edge = np.isfinite(values) & (domain.edge_distance(values) == 0)
    return np.where(on_edge, np.clip(values, *domain.extremes), values)


def _with_rounding(fits: Fits, theta: Floats) -> Floats:
    """An estimate on the wall of a support may have rounded to just outside it."""
    heights = np.where(np.isnan(theta).any(axis=0), np.nan, -np.inf)
    theta = np.array(
        [_off_open_edges(d, t) for d, t in zip(fits.model.params.values(), theta, strict=True)]
    )
    ulps = 4 * np.spacing(np.abs(theta).max(axis=0))
    size = len(theta)
    nudges = np.vstack([np.zeros(size), np.eye(size), -np.eye(size), 1 - 2 * np.eye(size)])
    for nudge in nudges:
        moved = theta + nudge[:, None] * ulps
        rows = np.flatnonzero((heights == -np.inf) & is_member(fits.model, moved))
        if len(rows):
            heights[rows] = fits.likelihood.value(np.ascontiguousarray(moved[:, rows]), rows)
    return heights
