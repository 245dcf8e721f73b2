"""The estimate maximises the likelihood of its own sample."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.checks.case import Case, ExactCheck
from mlesim.checks.evidence import Witness
from mlesim.checks.exact.higher_maxima import Comparison, find_higher, screen
from mlesim.checks.exact.loglik_gap import GAIN_TOLERANCE
from mlesim.checks.verdicts import Finding, Verdict
from mlesim.checks.wording import listed, sample_sentence, witness_source
from mlesim.distributions import Distribution, Samples
from mlesim.inference import Status
from mlesim.simulation.estimates import Estimates
from mlesim.simulation.estimators import Estimator, MaximumLikelihood

OUR_SHORTFALL = (
    "That is a shortfall of mlesim's own search, and no fault of the model. Please report it, with "
    "the model and this sample."
)
FEWEST_JUDGED = 8
#: Observations for each parameter in the smallest samples, which have the most rival maxima.
_SMALLEST_SAMPLE = 5
#: The samples that are searched in full: the smallest, and by n the larger ones, in which a loose
#: stopping rule shows. A likelihood that is not compiled gets a quarter of them.
_SEARCHED_SMALLEST, _SEARCHED_LARGER = 128, {25: 32, 100: 16, 1600: 4}
#: A fault on 1 sample in 1,000 shows in this many with a chance of 1 - exp(-3.5) = 97%.
_SCREENED = 3500
#: Where few of the smallest samples have an MLE, at most this many times as many are drawn.
_MOST_OVERDRAW = 3
#: Samples that the screen suspects are searched in parts of this many, up to the second number.
_SUSPECTS_AT_ONCE, _MOST_SUSPECTS = 32, 256
#: Observations that are screened at once.
_SCREENED_AT_ONCE = 1 << 20


def reported(model: Distribution, found: Estimates) -> Floats:
    """A row for each of the model's names, with NaN for what is not reported or has failed."""
    return np.where(found.success, found.rows_for("estimate", model.names), np.nan)


def batches(case: Case, counts: dict[int, int]) -> Iterator[tuple[Samples, Estimates]]:
    """The ladder's first samples at each n, with the estimator's results."""
    for n, wanted in counts.items():
        if batch := case.ladder.first(n, wanted, share=1 / 16 if case.has_limits else 1 / 4):
            yield batch


def too_few(judged: int, tried: int) -> str | None:
    if tried < FEWEST_JUDGED:
        return f"The budget left room for only {tried} samples. Raise max_fits."
    if judged < FEWEST_JUDGED:
        return f"Only {judged} of {tried} samples have both an MLE and an estimate to compare."
    return None


def is_our_search(model: Distribution, estimator: Estimator, samples: Samples) -> bool:
    """Whether the estimates are mlesim's own work, with no formula of the user's."""
    ours = isinstance(estimator, MaximumLikelihood) and estimator.model is None
    return ours and model.closed_form(samples.take(slice(1))) is None


def shortfall(witness: Witness) -> str:
    """A clause on how far an estimate is from the higher point."""
    better = listed(witness.better or {})
    if not witness.estimate:
        return f"there is no estimate, though the likelihood has its maximum at {better}"
    if witness.gain == np.inf:
        return (
            f"the estimate {listed(witness.estimate)} is impossible for the data, unlike {better}"
        )
    return (
        f"{better} has a log-likelihood higher by {witness.gain:.3g} than the estimate "
        f"{listed(witness.estimate)}"
    )


def why_lower(
    model: Distribution, estimator: Estimator, samples: Samples, found: Comparison, tolerance: float
) -> str:
    """What the beaten estimates have in common. A cause is named only as far as that shows it."""
    if is_our_search(model, estimator, samples):
        return OUR_SHORTFALL
    if not estimator.is_user_function and estimator.fitted(model) is model:
        return "The model's closed-form `mle` does not maximise its log-density; mend or remove it."
    beaten = found.gain > tolerance
    if found.is_local[beaten].all():
        return "The estimate is a local maximum, but not the highest; try several starts."
    return (
        "The likelihood still rises from the estimate, so either a search stops short or is "
        "clipped, or this is another estimator than the MLE."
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


class Maximum(ExactCheck):
    name = "maximum"
    claim = "On every sample that has an MLE, no other theta is more likely than the estimate."
    tolerance = GAIN_TOLERANCE

    def judge(self, case: Case, tolerance: float) -> Finding:
        tally = case.memo[self.name] = _Tally()
        least, share = _SMALLEST_SAMPLE * len(case.theta), 1 if case.model.path.compiled else 4
        counts = {least: _SEARCHED_SMALLEST} | {
            n: count for n, count in _SEARCHED_LARGER.items() if n > least
        }
        counts = {n: max(count // share, 2) for n, count in counts.items()}
        for samples, found in self._to_search(case, counts):
            tally.seen[samples.n] = samples.count
            rows = np.arange(samples.count)
            if finding := self._search(case, tolerance, samples, found, rows, samples.count):
                return finding
        # The limits add replicates that can be screened at no further call, so wait for them.
        return self._summary(tally, tolerance) if case.has_limits else self._rest(case, tolerance)

    def _to_search(
        self, case: Case, counts: dict[int, int]
    ) -> Iterator[tuple[Samples, Estimates | None]]:
        """The smallest samples are the dearest, so the built-in search fits them only once."""
        least = min(counts)
        count = min(counts[least], case.budget.portion(least, 1 / 4))
        samples = case.ladder.theory.cell(least).samples(0, max(count, 1))
        if count and is_our_search(case.model, case.estimator, samples) and len(counts) > 1:
            case.budget.spend(least, count)
            yield samples, None
            counts = {n: counts[n] for n in counts if n > least}
        yield from batches(case, counts)

    def second_look(self, case: Case, tolerance: float) -> Finding | None:
        return self._rest(case, tolerance) if self.name in case.memo else None

    def _rest(self, case: Case, tolerance: float) -> Finding:
        """Screen every replicate so far, then more of the smallest samples."""
        ladder, tally, least = case.ladder, case.memo[self.name], _SMALLEST_SAMPLE * len(case.theta)
        if is_our_search(case.model, case.estimator, ladder.theory.cell(least).samples(0, 1)):
            return self._summary(tally, tolerance)
        while True:
            for at_n in ladder.simulated:
                if finding := self._screen(case, tolerance, at_n.n):
                    return finding
            had = ladder.count(least)
            ladder.extend(least, min(had + _SCREENED - tally.judged, _MOST_OVERDRAW * _SCREENED))
            if ladder.count(least) == had:
                return self._summary(tally, tolerance)

    def _screen(self, case: Case, tolerance: float, n: int) -> Finding | None:
        at_n, tally, cell = case.ladder[n], case.memo[self.name], case.ladder.theory.cell(n)
        first, step = tally.seen.get(n, 0), max(_SCREENED_AT_ONCE // n, 1)
        tally.seen[n] = at_n.count
        for start in range(first, at_n.count, step):
            rows = np.arange(start, min(start + step, at_n.count))
            samples, found = cell.samples(start, start + len(rows)), at_n.estimates.take(rows)
            gain, clear = screen(case.model, samples, reported(case.model, found), case.theta)
            tally.screened += int((clear & (gain <= tolerance)).sum())
            suspects = np.flatnonzero(gain > tolerance)
            suspects = suspects[np.lexsort((-gain[suspects], ~clear[suspects]))][:_MOST_SUSPECTS]
            for k in range(0, len(suspects), _SUSPECTS_AT_ONCE):
                part = suspects[k : k + _SUSPECTS_AT_ONCE]
                chosen = samples.take(part), found.take(part), rows[part]
                if finding := self._search(case, tolerance, *chosen, at_n.count):
                    return finding
        return None

    def _search(
        self,
        case: Case,
        tolerance: float,
        samples: Samples,
        found: Estimates | None,
        rows: Ints,
        of: int,
    ) -> Finding | None:
        """Search `samples` in full. They are the replicates `rows`, out of `of` at their n."""
        model, tally = case.model, case.memo[self.name]
        estimates = None if found is None else reported(model, found)
        compared = find_higher(model, samples, estimates, case.theta)
        if (row := compared.worst(tolerance)) is None:
            tally.searched += int((~np.isnan(compared.gain)).sum())
            tally.largest_gain = np.nanmax(compared.gain, initial=tally.largest_gain)
            return None
        witness = compared.witness(model, samples, compared.estimates, row)
        ours = is_our_search(model, case.estimator, samples)
        cause = why_lower(model, case.estimator, samples, compared, tolerance)
        if found and not (found.success[row] or ours):
            message = found.messages.get(row) or f"the status {Status(found.status[row]).label}"
            cause = f'The estimator failed there, with "{message}".'
        reason = (
            f"On {'at least ' * (samples.count < of)}{int(np.sum(compared.gain > tolerance))} of "
            f"{of:,} samples of size {samples.n:,}, the estimate is not the maximum (tolerance "
            f"{tolerance:g}). On the worst, {shortfall(witness)}. {cause} "
            f"{sample_sentence(witness.sample)}"
        )
        source = witness_source(case.ladder.theory.cell(samples.n), int(rows[row]), witness)
        del case.memo[self.name]
        verdict = Verdict.inconclusive if ours else Verdict.violated
        return self.finding(verdict, reason, witness=witness, reproduce=source)

    def _summary(self, tally: _Tally, tolerance: float) -> Finding:
        tried = sum(tally.seen.values())
        if why := too_few(tally.judged, tried):
            return self.finding(Verdict.inconclusive, why)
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
        )
