"""The search for the highest maximum: one climb where that is enough, and many where it is not."""

from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions import Distribution, Likelihood, Samples
from mlesim.distributions.labels import in_order
from mlesim.inference.maxima.continuation import likeliest
from mlesim.inference.maxima.local_search import at_known_maxima, climb_from
from mlesim.inference.maxima.spurious import best_genuine
from mlesim.inference.multistart.approach import approach
from mlesim.inference.multistart.doubts import Doubts
from mlesim.inference.multistart.multimodality import (
    Modality,
    Rivals,
    modality_of,
)
from mlesim.inference.multistart.profile_starts import beyond_valleys, on_other_kinks
from mlesim.inference.multistart.rival_search import (
    RivalSearch,
    value_to_beat,
    values_at,
)
from mlesim.inference.multistart.varied_starts import VariedStarts
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.direct_search import made_possible
from mlesim.inference.optimize.newton import MOST_CORRECTIONS, newton
from mlesim.inference.optimize.optimizer_state import Kind, Peaks, Stop

#: Samples searched at once, which bounds the memory for their many starts.
_SAMPLES_AT_ONCE = 1024
#: A climb needs about ten passes from a guess, six from a model's own start, and three or four from
#: the maximum of a sixteenth of the data. From these n, the passes saved outweigh one more climb.
_WARMED, _WARMED_FROM_OWN_START, _WARMING_SHARE = 1000, 6000, 16
#: That part has at least this many rows for each parameter.
_WARMING_ROWS = 64
#: A first start is chosen from this many for each parameter, on this many observations.
_FIRST_STARTS, _FIRST_OBSERVATIONS = 8, 32
#: The fewest climbs on the beginning of a series, and the steps that tell their peaks apart.
_EARLY_CLIMBS, _EARLY_STEPS = 2, 4


class Search:
    def __init__(self, model: Distribution, samples: Samples) -> None:
        self.model, self._samples = model, samples
        self.likelihood, self.starts = (
            model.constrained_likelihood(samples),
            VariedStarts(model, samples),
        )
        #: Kept, so that a later comparison on a sample calls the same peaks spurious.
        self._seen_unbounded = np.zeros(samples.count, dtype=bool)

    @cached_property
    def modality(self) -> Modality:
        return modality_of(self.model, self._trial_climbs)

    @property
    def _doubts(self) -> Doubts:
        # Kept, it would make a cycle, and the samples would outlive their task.
        return Doubts(self.model, self.starts, self.modality, self._trial_climbs)

    def _trial_climbs(self, samples: Samples, thorough: bool) -> tuple[Peaks, Ints]:
        trial, rows = Search(self.model, samples), np.arange(samples.count)
        return RivalSearch(trial.likelihood, trial.starts, trial._thinned, rows).run(thorough)

    def run(self, *, trusts_formula: bool = True) -> Peaks:
        """Without `trusts_formula`, a model's closed form is at most a start."""
        exact = self.model.closed_form(self._samples) if trusts_formula else None
        if exact is not None:
            return at_known_maxima(self.likelihood, exact, self.starts.lengths)
        rows, lengths = self.likelihood.rows(None), self.starts.lengths
        peaks = self._first_climbs()
        if len(lost := np.flatnonzero(peaks.value == -np.inf)):  # The support missed the data.
            start = self._possible_starts(lost)
            peaks.put(lost, climb_from(self.likelihood, start, lost, lengths=lengths[:, lost]))
        peaks = self.highest(peaks, rows)
        if len(lost := np.flatnonzero(peaks.kind == Kind.UNKNOWN)):
            # No climb can begin where an observation lies on a pole of the density.
            starts = self.starts.scattered(lost, _FIRST_STARTS * len(peaks.theta))
            on_pole = (values_at(self.likelihood, starts, lost) == np.inf).any(axis=1)
            peaks.kind[lost[on_pole]] = Kind.UNBOUNDED
        return self._in_order(peaks)

    def _in_order(self, peaks: Peaks) -> Peaks:
        """The same maxima with a mixture's like components in order, and their covariance too."""
        if len(rows := np.flatnonzero(peaks.found & self._out_of_order(peaks))):
            theta, point = (in_order(self.model, at[:, rows]) for at in (peaks.theta, peaks.point))
            again = climb_from(self.likelihood, point, rows, lengths=self.starts.lengths[:, rows])
            # Where a parameter is undetermined, that climb may have moved on.
            moved = ~again.found | self._out_of_order(again)
            again.put(moved, peaks.take(rows[moved]))
            again.theta[:, moved], again.point[:, moved] = theta[:, moved], point[:, moved]
            again.covariance[..., moved] = np.nan
            peaks.put(rows, again)
        return peaks

    def _out_of_order(self, peaks: Peaks) -> Bools:
        ordered = in_order(self.model, peaks.theta)
        return cast(Bools, ((ordered != peaks.theta) & ~np.isnan(ordered)).any(axis=0))

    def highest(self, peaks: Peaks, rows: Ints, held: Bools | None = None) -> Peaks:
        """`peaks`, or higher ones on the samples `rows`, with the `held` parameters as they are."""
        peaks = self._with_known_rivals(peaks, rows, held)
        doubtful, weak = self._doubts.about(self._objective(rows, held), peaks)
        has_candidates = held is None and self.starts.candidates is not None
        chosen = np.flatnonzero(doubtful | weak | peaks.nonsmooth.any(axis=0) | has_candidates)
        for first in range(0, len(chosen), _SAMPLES_AT_ONCE):
            part = chosen[first : first + _SAMPLES_AT_ONCE]
            kept = None if held is None else held[:, part]
            better = self._improved(peaks.take(part), rows[part], kept, doubtful[part])
            if held is not None:  # With other labels, it is another parameter that is held.
                labelled = ~self._out_of_order(better)
                part, better = part[labelled], better.take(labelled)
            peaks.put(part, better)
        return peaks

    def _with_known_rivals(self, peaks: Peaks, rows: Ints, held: Bools | None) -> Peaks:
        found = self.likelihood.rival_starts(peaks.point, peaks.value, rows)
        if found is None:
            return peaks
        start, places = found
        kept = None if held is None else held[:, places]
        start = start if kept is None else np.where(kept, peaks.theta[:, places], start)
        lengths = self.starts.lengths[:, rows[places]]
        more = climb_from(
            self.likelihood,
            start,
            rows[places],
            lengths=lengths,
            held=kept,
            rivals=places,
            to_beat=np.where(peaks.found, peaks.value, -np.inf)[places],
        )
        return Peaks.join([peaks, more]).best_of_each(np.r_[np.arange(len(rows)), places])

    def _improved(self, peaks: Peaks, rows: Ints, held: Bools | None, doubtful: Bools) -> Peaks:
        """The best of `peaks`, of climbs from varied starts, and of those along their profiles."""
        everyone, group = peaks, np.arange(len(rows))

        def best_with(more: Peaks, places: Ints) -> Peaks:
            nonlocal everyone, group
            everyone, group = Peaks.join([everyone, more]), np.concatenate([group, places])
            return self.best(everyone, group, rows)

        if len(which := np.flatnonzero(doubtful)):
            kept = None if held is None else held[:, which]
            more, places = self.many_climbs(rows[which], peaks.take(which), kept)
            peaks = best_with(more, which[places])
        if held is None and self.starts.candidates is not None and not doubtful.all():
            which = np.flatnonzero(~doubtful)
            rivals = RivalSearch(
                self.likelihood, self.starts, self._thinned, rows[which], peaks.take(which)
            )
            more, places = rivals.run(thorough=False, varied=False)
            peaks = best_with(more, which[places])
        objective = self._objective(rows, held)
        found = [beyond_valleys(objective, peaks, self._doubts.weak_shapes(objective, peaks))]
        if peaks.nonsmooth.any():
            data = self._samples.take(rows).numbers(self._samples.n)
            found.append(on_other_kinks(objective, peaks, data))
        if len(
            edge := np.flatnonzero(peaks.on_boundary & (peaks.kind == Kind.ATTAINED) & doubtful)
        ):
            starts = self.starts.off_edges(peaks.take(edge), rows[edge])
            starts = np.where(objective.free[:, edge, None], starts, peaks.point[:, edge, None])
            place, chosen = np.nonzero(values_at(self.likelihood, starts, rows[edge]) > -np.inf)
            found.append((starts[:, place, chosen], edge[place]))
        if not any(len(places) for _, places in found):
            return peaks
        start, places = (np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True))
        more = climb_from(
            self.likelihood,
            start,
            rows[places],
            lengths=self.starts.lengths[:, rows[places]],
            held=None if held is None else held[:, places],
            rivals=places,
            to_beat=value_to_beat(peaks, self.starts)[places],
        )
        return best_with(more, places)

    def best(self, peaks: Peaks, group: Ints, rows: Ints) -> Peaks:
        """The best of each group of searches, where group k is on the sample `rows[k]`."""
        self._seen_unbounded[rows[group[peaks.kind == Kind.UNBOUNDED]]] = True
        unbounded = self._seen_unbounded[rows] | self.modality.unbounded
        return best_genuine(self.likelihood, peaks, group, rows, unbounded)

    def _first_climbs(self) -> Peaks:
        rows, lengths = self.likelihood.rows(None), self.starts.lengths
        if not (self.starts.of_series and self.modality.rivals is Rivals.ANYWHERE):
            return climb_from(self.likelihood, self._warmed(self._first_starts()), lengths=lengths)
        start = self._series_starts() if self.starts.own is None else self.starts.plain
        # To classify an irregular end is dear, and can wait until its rivals are known.
        unbeaten = np.full(len(rows), np.inf)
        return climb_from(self.likelihood, start, lengths=lengths, rivals=rows, to_beat=unbeaten)

    def _first_starts(self) -> Floats:
        if self.starts.own is not None or self.starts.informed:
            return self.starts.plain
        first, rows = self.starts.ordinary.copy(), self.likelihood.rows(None)
        far = rows[~(self.likelihood.value(first) > self.starts.plausible_loglik)]
        if len(far):
            few = self._thinned(far, _FIRST_OBSERVATIONS)
            starts = self.starts.scattered(far, _FIRST_STARTS * len(few.domains))
            each = few.rows(None)
            first[:, far] = starts[:, each, values_at(few, starts, each).argmax(axis=1)]
        return first

    def _series_starts(self) -> Floats:
        """The best of a few short climbs on each series' beginning, followed on longer parts."""
        rows, n, size = self.likelihood.rows(None), self.likelihood.n, len(self.likelihood.domains)
        early, count = self._thinned(rows, _WARMING_ROWS * size), max(size // 2, _EARLY_CLIMBS)
        starts = self.starts.scattered(rows, _FIRST_STARTS * size)
        order = np.argsort(-values_at(early, starts, rows), axis=1, kind="stable")[:, :count]
        each = np.repeat(rows, count)
        objective = replace(self._objective(each), likelihood=early)
        theta, value = approach(objective, starts[:, each, order.ravel()], _EARLY_STEPS)
        theta = theta[:, rows * count + value.reshape(-1, count).argmax(axis=1)]
        parts = [self._thinned(rows, n // _WARMING_SHARE)] if n >= _WARMED * _WARMING_SHARE else []
        for part in (*parts, self.likelihood):
            objective = replace(self._objective(rows), likelihood=part)
            theta = approach(objective, theta, MOST_CORRECTIONS)[0]
        return theta

    def _warmed(self, start: Floats) -> Floats:
        """In a large sample, `start` after a climb on a part of it, where that ends well."""
        part = self._warming_part(self.likelihood.rows(None))
        return start if part is None else _after_climb(part, start)

    def _warming_part(self, rows: Ints) -> Objective | None:
        """The objective on a part of each of these samples, if they are large."""
        n, domains = self.likelihood.n, self.likelihood.domains
        least = _WARMED_FROM_OWN_START if self.starts.own is not None else _WARMED
        if n < least or self.likelihood.has_kinks or any(domain.discrete for domain in domains):
            return None
        few = self._thinned(rows, max(n // _WARMING_SHARE, _WARMING_ROWS * len(domains)))
        if few.n > n / 2:
            return None
        return Objective.of(few, few.rows(None), self.starts.lengths[:, rows])

    def _possible_starts(self, rows: Ints) -> Floats:
        """Starts whose support holds the data, with the other parameters fitted to that support.

        From a poor start, a free threshold runs into the least observation and a spike there.
        """
        whole, part = self._objective(rows), self._warming_part(rows)
        if part is None:
            return self._fitted_to_support(whole, rows)
        start = _after_climb(part, self._fitted_to_support(part, rows))
        start = made_possible(whole, start)
        if len(lost := np.flatnonzero(whole.value(start) == -np.inf)):
            start[:, lost] = self._fitted_to_support(whole.take(lost), rows[lost])
        return start

    def _fitted_to_support(self, objective: Objective, rows: Ints) -> Floats:
        start = made_possible(objective, likeliest(objective, self.starts.around_data(rows))[0])
        held = np.broadcast_to(self.starts.locations[:, None], start.shape)
        if any(domain.discrete for domain in self.likelihood.domains) or not held.any():
            return start
        return newton(objective.holding(held), start, MOST_CORRECTIONS).theta

    def _objective(self, rows: Ints, held: Bools | None = None) -> Objective:
        objective = Objective.of(self.likelihood, rows, self.starts.lengths[:, rows])
        return objective if held is None else objective.holding(held)

    def _thinned(self, rows: Ints, most: int) -> Likelihood:
        is_all = np.array_equal(rows, self.likelihood.rows(None))  # Then nothing need be copied.
        samples = self._samples if is_all else self._samples.take(rows)
        return self.model.constrained_likelihood(self.model.thinned(samples, most))

    def many_climbs(
        self, rows: Ints, known: Peaks | None = None, held: Bools | None = None
    ) -> tuple[Peaks, Ints]:
        """Climbs from varied starts, and for each the place of its sample in `rows`.

        `known` has a search of each sample, whose `held` parameters all the climbs keep.
        """
        return RivalSearch(self.likelihood, self.starts, self._thinned, rows, known, held).run()


def _after_climb(objective: Objective, start: Floats) -> Floats:
    """Where Newton's method converges from `start`, or else `start`."""
    climbs = newton(objective, objective.space.inside(start))
    return np.where(climbs.stop == Stop.CONVERGED, climbs.theta, start)
