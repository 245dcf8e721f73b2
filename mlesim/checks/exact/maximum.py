"""The estimate maximises the likelihood of its own sample."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.checks.case import Case, ExactCheck
from mlesim.checks.exact.counterexamples import shortfall, witness_source
from mlesim.checks.exact.criterion import Criterion
from mlesim.checks.exact.higher_maxima import Comparison, find_higher, screen
from mlesim.checks.exact.loglik_gap import GAIN_TOLERANCE
from mlesim.checks.reference import FIRST_N, NO_LIKELIHOOD, SMALL_N
from mlesim.checks.verdicts import Finding, Verdict
from mlesim.checks.wording import sample_sentence
from mlesim.distributions import Samples
from mlesim.errors import InputError
from mlesim.inference import Status
from mlesim.simulation.estimates import Estimates

OUR_SHORTFALL = (
    "That is a shortfall of mlesim's own search, and no fault of the model. Please report it, with "
    "the model and this sample."
)
FEWEST_JUDGED = 8
#: Observations for each parameter in the smallest samples, which have the most rival maxima.
_SMALLEST_SAMPLE = 5
#: The samples that are searched in full: the smallest, and by n the larger ones, in which a loose
#: stopping rule shows. A likelihood that is not compiled gets a quarter of them.
_SEARCHED_SMALLEST, _SEARCHED_LARGER = 128, {25: 32, 100: 24, 1600: 4}
#: A fault on 1 sample in 1,000 shows in this many with a chance of 1 - exp(-3.5) = 97%.
_SCREENED = 3500
#: Where few of the smallest samples have an MLE, at most this many times as many are drawn.
_MOST_OVERDRAW = 3
#: Samples that the screen suspects are searched in parts of this many, up to the second number.
_SUSPECTS_AT_ONCE, _MOST_SUSPECTS = 32, 256
#: Observations that are screened at once.
_SCREENED_AT_ONCE = 1 << 20
#: A user's objective is Python code, whose cost may grow as the square of n. At each size, it is
#: screened on no more observations than this.
_MOST_FOR_OBJECTIVE = 1 << 16


class MaximisationCheck(ExactCheck):
    """A check that holds the estimates to the maximum of `case.criterion`."""

    tolerance = GAIN_TOLERANCE

    def excuse(self, case: Case) -> Finding | None:
        estimator = case.estimator
        if case.objective is not None:
            return None
        if case.source.with_likelihood() is None:
            advice = "If the estimator maximises a function, pass that as objective=."
            return self.inapplicable(NO_LIKELIHOOD, f"The data have no likelihood. {advice}")
        if not (estimator.is_user_function or estimator.is_plain_mle):
            return self.inapplicable(
                "by design, this is not the MLE",
                f"By design, {estimator.label} is not the maximum of the likelihood. The limits "
                "show whether it is as good in large samples.",
            )
        return None

    def first(self, case: Case, n: int, count: int) -> tuple[Samples, Estimates] | None:
        """The first samples at n, or at the least size allowed, with the estimator's results."""
        batch = case.ladder.first(n, count, case.exact_share)
        names = case.criterion.model.names
        if batch and batch[1].named and not batch[1].names:
            raise InputError(
                "The estimator reports no estimate, which is what verify judges. For a test's size "
                "and power, use simulate."
            )
        if batch and batch[1].named and not set(names) & set(batch[1].names):
            raise InputError(
                f"The objective depends on {', '.join(names)}, but the estimator reports none of "
                f"them, only {', '.join(batch[1].names)}."
            )
        return batch

    @staticmethod
    def compared(case: Case, samples: Samples, rows: Ints, estimates: Floats | None) -> Comparison:
        """The full search of those replicates. The checks share that of the smaller samples."""
        criterion, key = case.criterion, (samples.n, rows.tobytes())
        kept = case.memo.setdefault("comparisons", {}) if samples.n < FIRST_N else {}
        if key not in kept:
            kept[key] = find_higher(criterion.model, samples, estimates, criterion.theta)
        return cast(Comparison, kept[key])

    def too_few(self, case: Case, n: int, judged: int, tried: int) -> Finding:
        """The finding if too few of the samples tried, the smallest of size n, could be judged."""
        if tried < FEWEST_JUDGED:
            needs = case.budget.needs_for_portion(n, FEWEST_JUDGED, case.exact_share)
            reason = f"The budget left room for only {tried} samples."
            return self.finding(Verdict.inconclusive, reason, needs=needs)
        reason = f"Only {judged} of {tried} samples have both a maximum and an estimate to compare."
        if case.ladder.count(n) and case.ladder[n].failure_share:
            reason += f" {case.ladder[n].failure_report()}."
        elif case.criterion.objective:
            reason += " The objective is maximised, so a loss needs a minus sign."
        return self.finding(Verdict.inconclusive, reason)


def why_lower(criterion: Criterion, found: Comparison, tolerance: float) -> str:
    """What the beaten estimates have in common. A cause is named only as far as that shows it."""
    if criterion.is_our_search:
        return OUR_SHORTFALL
    if criterion.is_closed_form:
        return "The model's closed-form `mle` does not maximise its log-density; mend or remove it."
    if found.is_local[found.gain > tolerance].all():
        return "The estimate is a local maximum, but not the highest; try several starts."
    if criterion.objective:
        return (
            "The objective still rises from the estimate, so either a search stops short or is "
            "clipped, or the estimator maximises something else."
        )
    return (
        "The likelihood still rises from the estimate. If this is meant to be the MLE of this "
        "model, its search stops short or is clipped. If it maximises something else, such as a "
        "penalised likelihood or that of another model, pass that as objective=."
    )


@dataclass
class _Tally:
    """What has been compared with a maximum so far."""

    #: By n, the replicates that have been looked at.
    seen: dict[int, int] = field(default_factory=dict)
    searched: int = 0
    screened: int = 0
    largest_gain: float = 0.0

    @property
    def judged(self) -> int:
        return self.searched + self.screened


class _Replicates(NamedTuple):
    """Some of the replicates at n, out of `total`, with their data as the criterion reads them."""

    n: int
    rows: Ints
    total: int
    samples: Samples
    #: None if the built-in search has yet to fit them.
    found: Estimates | None

    def take(self, places: Ints) -> _Replicates:
        found = self.found and self.found.take(places)
        return self._replace(rows=self.rows[places], samples=self.samples.take(places), found=found)


class Maximum(MaximisationCheck):
    name = "maximum"
    claim = "On every sample that has an MLE, no other theta is more likely than the estimate."

    def judge(self, case: Case, tolerance: float) -> Finding:
        tally = case.memo[self.name] = _Tally()
        for samples, found in self._to_search(case):
            tally.seen[samples.n] = samples.count
            for rows, batch in case.criterion.batches(samples):
                part = _Replicates(
                    samples.n, rows, samples.count, batch, found and found.take(rows)
                )
                if finding := self._search(case, tolerance, part):
                    return finding
        # The other checks add replicates that can be screened at no further call, so wait for them.
        return self._summary(case, tolerance)

    def _to_search(self, case: Case) -> Iterator[tuple[Samples, Estimates | None]]:
        """The full search includes the built-in one, which therefore need not run beforehand."""
        least, share = _least_n(case), 1 if case.criterion.model.path.compiled else 4
        # Each size has a fixed cost, so one that is close to the smallest is left out.
        counts = {n: count for n, count in _SEARCHED_LARGER.items() if n >= 2 * least}
        # Samples that min_n has made large are no richer in rival maxima, and cost more.
        first = _SEARCHED_SMALLEST if least <= SMALL_N else _SEARCHED_LARGER[SMALL_N]
        counts = {least: first} | counts
        # One size is fitted as usual all the same, so that every verification has a study.
        kept = min(n for n in counts if n >= SMALL_N)
        for n, most in counts.items():
            count = max(most // share, FEWEST_JUDGED if n == least else 2)
            if case.criterion.is_our_search and n != kept:
                if count := min(count, case.budget.portion(n, case.exact_share)):
                    case.budget.spend(n, count)
                    yield case.ladder.reference.cell(n).samples(0, count), None
            elif batch := self.first(case, n, count):
                yield batch

    def second_look(self, case: Case, tolerance: float) -> Finding | None:
        return self._rest(case, tolerance) if self.name in case.memo else None

    def _rest(self, case: Case, tolerance: float) -> Finding:
        """Screen every replicate so far, then more of the smallest samples."""
        ladder, tally, least = case.ladder, case.memo[self.name], _least_n(case)
        if case.criterion.is_our_search:
            return self._summary(case, tolerance)
        while True:
            for at_n in ladder.simulated:
                if finding := self._screen(case, tolerance, at_n.n):
                    return finding
            had = ladder.count(least)
            most = min(_MOST_OVERDRAW * _SCREENED, _most_screened(case, least))
            ladder.extend(least, int(min(had + _SCREENED - tally.judged, most)))
            if ladder.count(least) == had:
                return self._summary(case, tolerance)

    def _screen(self, case: Case, tolerance: float, n: int) -> Finding | None:
        at_n, tally, cell = case.ladder[n], case.memo[self.name], case.ladder.reference.cell(n)
        criterion, stop = case.criterion, int(min(at_n.count, _most_screened(case, n)))
        step = max(_SCREENED_AT_ONCE // case.budget.observations_in(n), 1)
        for start in range(tally.seen.get(n, 0), stop, step):
            tally.seen[n] = stop
            for rows, batch in criterion.batches(cell.samples(start, min(start + step, stop))):
                found = at_n.estimates.take(start + rows)
                estimates = criterion.reported(found)
                gain, clear = screen(criterion.model, batch, estimates, criterion.theta)
                tally.screened += int((clear & (gain <= tolerance)).sum())
                part = _Replicates(n, start + rows, at_n.count, batch, found)
                for places in _suspects(gain, clear, tolerance):
                    if finding := self._search(case, tolerance, part.take(places)):
                        return finding
        return None

    def _search(self, case: Case, tolerance: float, part: _Replicates) -> Finding | None:
        """Search these samples in full."""
        criterion, tally = case.criterion, case.memo[self.name]
        n, rows, of, samples, found = part
        estimates = None if found is None else criterion.reported(found)
        compared = self.compared(case, samples, rows, estimates)
        if (row := compared.worst(tolerance)) is None:
            tally.searched += int((~np.isnan(compared.gain)).sum())
            tally.largest_gain = np.nanmax(compared.gain, initial=tally.largest_gain)
            return None
        witness = compared.witness(criterion.model, samples, compared.estimates, row)
        cause = why_lower(criterion, compared, tolerance)
        if found and not (found.success[row] or criterion.is_our_search):
            message = found.messages.get(row) or f"the status {Status(found.status[row]).label}"
            cause = f'The estimator failed there, with "{message}".'
            if n < SMALL_N and not found.success.any():
                cause += " If it is not meant for samples this small, pass min_n=."
        reason = (
            f"On {'at least ' * (samples.count < of)}{int(np.sum(compared.gain > tolerance))} of "
            f"{of:,} samples of size {n:,}, the estimate is not the maximum (tolerance "
            f"{tolerance:g}). On the worst, {shortfall(witness, criterion)}. {cause} "
            f"{sample_sentence(witness.sample)}"
        )
        source = witness_source(case, n, int(rows[row]), witness)
        del case.memo[self.name]
        verdict = Verdict.inconclusive if criterion.is_our_search else Verdict.violated
        return self.finding(verdict, reason, witness=witness, reproduce=source)

    def _summary(self, case: Case, tolerance: float) -> Finding:
        tally = case.memo[self.name]
        tried = sum(tally.seen.values())
        if tally.judged < FEWEST_JUDGED:
            return self.too_few(case, _least_n(case), tally.judged, tried)
        screened = f", and Newton's method gained no more than that on {tally.screened:,} others"
        return self.finding(
            Verdict.holds,
            f"A full search gained at most {tally.largest_gain:.1g} in log-likelihood on "
            f"{tally.searched:,} samples, against a tolerance of {tolerance:g}"
            f"{screened * bool(tally.screened)}. Their sizes run from {min(tally.seen):,} to "
            f"{max(tally.seen):,}. With 95% confidence, fewer than 1 in {tally.judged // 3:,} of "
            "such samples would show a fault."
            + f" Another {tried - tally.judged:,} have no clear MLE."
            * (tally.judged < tried),
            brief=f"no higher maximum in {tally.judged:,} samples",
        )


def _suspects(gain: Floats, clear: Bools, tolerance: float) -> list[Ints]:
    """The samples to search in full, in parts: clear maxima first, and then by their gains."""
    found = np.flatnonzero(gain > tolerance)
    found = found[np.lexsort((-gain[found], ~clear[found]))][:_MOST_SUSPECTS]
    return [found[k : k + _SUSPECTS_AT_ONCE] for k in range(0, len(found), _SUSPECTS_AT_ONCE)]


def _least_n(case: Case) -> int:
    return max(_SMALLEST_SAMPLE * len(case.criterion.model.params), case.budget.min_n)


def _most_screened(case: Case, n: int) -> float:
    if case.criterion.objective is None:
        return math.inf
    return _MOST_FOR_OBJECTIVE // case.budget.observations_in(n)
