"""Look for a maximum that is higher than an estimate: quickly on many samples, or in full."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.checks.exact.loglik_gap import Gaps, gains, is_member, loglik_at
from mlesim.distributions import Distribution, Samples
from mlesim.inference import Fits, Kind, Peaks, climb_from
from mlesim.inference.multistart.search import Search
from mlesim.inference.objective import MOST_ROUNDING

#: Up to this n, an estimate that is a local maximum is often not the highest.
_MANY_PEAKS = 100


@dataclass(frozen=True, eq=False)
class Comparison(Gaps):
    #: The best maxima that were found, of whatever kind.
    fits: Fits
    estimates: Floats
    #: Which estimates are themselves local maxima.
    is_local: Bools


def find_higher(
    model: Distribution, samples: Samples, estimates: Floats | None, truth: Floats | None = None
) -> Comparison:
    """Compare each estimate with the highest maximum that a full search of its sample finds.

    `estimates` is as for `loglik_at`, or None for those of the built-in search itself. That search
    is joined by climbs from the estimate and from the true theta, and no closed form is taken on
    trust. Only an attained maximum counts, so no estimator is blamed for a limit or a spike, nor
    for a spurious peak unless it aimed at that.
    """
    with np.errstate(all="ignore"):
        search = Search(model.prepared(), samples)
        each, is_exact = np.arange(samples.count), search.model.is_solved_exactly
        built_in = search.run(trusts_formula=is_exact)
        if estimates is None:
            estimates = np.where(built_in.found, built_in.point, np.nan)
        if is_exact:  # No search can better the solution of a linear program.
            fits, attained = Fits(search.model, search, built_in), built_in.kind == Kind.ATTAINED
            gain = gains(built_in.value, loglik_at(fits, estimates, attained))
            gain, is_local = np.where(attained, gain, np.nan), np.zeros_like(attained)
            return Comparison(built_in.theta, gain, fits, estimates, is_local)
        own, own_rows = _climbs(search, _filled(model, estimates, built_in.point), built_in)
        parts, rows = [built_in, own], [each, own_rows]
        if truth is not None:
            more, places = _climbs(search, np.tile(truth[:, None], len(each)), built_in)
            parts, rows = [*parts, more], [*rows, places]
        best = search.best(Peaks.join(parts), np.concatenate(rows), each)
        # A climb may come to rest on the level ground before a limit, which is no maximum.
        on_the_way = (built_in.kind == Kind.LIMIT) & (best.value < built_in.value + MOST_ROUNDING)
        best.put(on_the_way, built_in.take(on_the_way))
        nearest = np.full(len(each), np.nan)
        nearest[own_rows] = np.where(own.kind == Kind.ATTAINED, own.value, np.nan)
        aimed = (best.kind[own_rows] == Kind.SPURIOUS) & (own.kind == Kind.ATTAINED)
        best.put(own_rows[aimed], own.take(aimed))
        attained, fits = best.kind == Kind.ATTAINED, Fits(search.model, search, best)
        claimed = loglik_at(fits, estimates, attained)
        gain = np.where(attained, gains(best.value, claimed), np.nan)
        return Comparison(best.theta, gain, fits, estimates, gains(nearest, claimed) < gain / 2)


def screen(
    model: Distribution, samples: Samples, estimates: Floats, truth: Floats
) -> tuple[Floats, Bools]:
    """What Newton's method alone gains on each estimate, and where it ended at a clear maximum.

    That costs a small part of a full search, and a gain is only a reason to make one.
    """
    with np.errstate(all="ignore"):
        search, each = Search(model.prepared(), samples), np.arange(samples.count)
        true = np.tile(truth[:, None], len(each))
        own = _filled(model, estimates, true)
        own = np.where(is_member(model, own), own, true)
        peaks = _unclassified(search, own, each)
        many_peaks = samples.n <= _MANY_PEAKS and model.path.compiled
        rivals = many_peaks | ~(peaks.value >= search.likelihood.value(true))
        if len(rows := np.flatnonzero(rivals & (own != true).any(axis=0))):
            other = _unclassified(search, true[:, rows], rows)
            higher = (
                other.value > np.where(peaks.kind == Kind.UNBOUNDED, -np.inf, peaks.value)[rows]
            )
            higher &= other.kind != Kind.UNBOUNDED
            peaks.put(rows[higher], other.take(higher))
        clear = peaks.found
        # Short of a maximum, the point reached still shows whether the estimate can be bettered.
        usable = np.isfinite(peaks.value) & (peaks.kind != Kind.UNBOUNDED)
        kind = np.where(usable, Kind.ATTAINED, peaks.kind).astype(np.int8)
        fits = Fits(search.model, search, replace(peaks, kind=kind))
        gain = gains(peaks.value, loglik_at(fits, estimates, usable))
        return gain, clear | (usable & search.likelihood.nonsmooth)


def nearest_maxima(model: Distribution, samples: Samples, start: Floats) -> Floats:
    """Where Newton's method ends from each start; NaN unless that is a clear maximum."""
    with np.errstate(all="ignore"):
        peaks = _unclassified(Search(model.prepared(), samples), start, np.arange(samples.count))
    return np.where(peaks.found, peaks.theta, np.nan)


def _filled(model: Distribution, estimates: Floats, otherwise: Floats) -> Floats:
    """The estimates as whole thetas, with what they do not report from `otherwise`."""
    own = estimates[: len(model.params)]
    return np.where(np.isnan(own) & ~np.isnan(estimates).all(axis=0), otherwise, own)


def _climbs(search: Search, start: Floats, known: Peaks) -> tuple[Peaks, Ints]:
    """Climbs from those starts that are thetas of the model, and their samples."""
    is_known = (start == known.theta).all(axis=0) | (start == known.point).all(axis=0)
    rows = np.flatnonzero(is_member(search.model, start) & ~is_known)
    if not len(rows):
        return known.take(rows), rows
    to_beat = np.where(known.found, known.value, -np.inf)[rows]
    lengths = search.starts.lengths[:, rows]
    start = start[:, rows]
    return climb_from(
        search.likelihood, start, rows, lengths=lengths, rivals=rows, to_beat=to_beat
    ), rows


def _unclassified(search: Search, start: Floats, rows: Ints) -> Peaks:
    lengths, nothing = search.starts.lengths[:, rows], np.full(len(rows), np.inf)
    return climb_from(search.likelihood, start, rows, lengths=lengths, rivals=rows, to_beat=nothing)
