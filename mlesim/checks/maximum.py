"""The estimate maximises the likelihood of its own sample."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.checks.case import Case, ExactCheck
from mlesim.checks.evidence import Witness
from mlesim.checks.heights import GAIN_TOLERANCE, Rivals, gains, height_of, is_member
from mlesim.checks.verdicts import Finding, Verdict
from mlesim.checks.wording import listed, sample_sentence, witness_source
from mlesim.fitting import Fits, Status, climb_from, fit_samples
from mlesim.models import BaseModel, Samples
from mlesim.simulation.estimators import Estimator

#: Random points tried on each sample, and how many of the best are climbed from.
_SCATTERED, _CLIMBED = 48, 2
FEWEST_JUDGED = 8
#: A fault on one sample in a hundred then escapes with a chance of 0.99**640 = 0.002.
_SMALLEST_SAMPLES = 640


def find_higher(
    model: BaseModel, samples: Samples, estimates: Floats, truth: Floats | None = None
) -> Rivals:
    """Search each sample for a maximum that is higher than its estimate.

    `estimates` is as for `height_of`. The climbs start from the estimate, the true theta if it is
    known, the built-in fit, and random points around them, so no closed form or start value of the
    model is taken on trust. Only a maximum that is attained counts: no estimator is blamed for an
    unbounded spike, or for a supremum at infinity.
    """
    with np.errstate(all="ignore"):
        fits = fit_samples(model, samples)
        size, count = fits.theta.shape
        own = np.where(np.isnan(estimates[:size]), fits.theta, estimates[:size])
        known = [] if truth is None else [np.repeat(truth[:, None], count, axis=1)]
        anchors = [own, np.where(fits.theta == own, np.nan, fits.theta), *known]
        anchors[1] = np.where(np.isnan(anchors[1]).all(axis=0), np.nan, fits.theta)
        theta, height = _highest(fits, anchors, _scattered(fits, [fits.theta, own, *known]))
        return Rivals(theta, gains(height, height_of(fits, estimates, [theta, *known])))


def _scattered(fits: Fits, centres: list[Floats]) -> list[Floats]:
    """The likeliest of many random points, from a third of a natural step away to three."""
    rng, (size, count) = np.random.default_rng(0), fits.theta.shape
    tries = max(_SCATTERED * 25 // max(fits.likelihood.n, 25), 2 * _CLIMBED)
    steps = rng.normal(size=(size, tries, 1)) * 3.0 ** rng.uniform(-1, 1, size=(tries, 1))
    points = np.stack([centres[k % len(centres)] for k in range(tries)], axis=1)
    for j, domain in enumerate(fits.model.params.values()):
        if not domain.discrete:
            points[j] = domain.move(
                points[j], steps[j] * (0.5 if domain.bounded else fits.lengths[j])
            )
    flat, rows = points.reshape(size, -1), np.tile(np.arange(count), tries)
    values, valid = np.full(len(rows), -np.inf), is_member(fits.model, flat)
    if valid.any():
        values[valid] = fits.likelihood.value(np.ascontiguousarray(flat[:, valid]), rows[valid])
    order = np.argsort(-values.reshape(tries, count), axis=0)[:_CLIMBED]
    return [points[:, chosen, np.arange(count)] for chosen in order]


def _highest(fits: Fits, anchors: list[Floats], scattered: list[Floats]) -> tuple[Floats, Floats]:
    """The best attained maximum of each sample, and its height; NaN where there is none."""
    count, starts = fits.theta.shape[1], np.hstack([*anchors, *scattered])
    theta, height = np.full(fits.theta.shape, np.nan), np.full(count, np.nan)
    tried = np.flatnonzero(is_member(fits.model, starts))
    if not len(tried):
        return theta, height
    rows: Ints = tried % count
    peaks = climb_from(fits.likelihood, starts[:, tried], rows, lengths=fits.lengths[:, rows])
    attained = peaks.found & is_member(fits.model, peaks.theta)
    if (peaks.status == Status.NO_MLE).any():
        # Beside the spikes of an unbounded likelihood lie spurious maxima that nobody is after.
        attained &= tried < count * len(anchors)
    for k in np.flatnonzero(attained)[np.argsort(peaks.value[attained])]:
        theta[:, rows[k]], height[rows[k]] = peaks.theta[:, k], peaks.value[k]
    return theta, height


def batches(case: Case, counts: dict[int, int]) -> Iterator[tuple[Samples, Floats]]:
    """The ladder's first samples at each n, with the estimates (NaN where a fit failed)."""
    for n, wanted in counts.items():
        if batch := case.ladder.first(n, wanted, share=1 / 16 if case.has_limits else 1 / 4):
            samples, found = batch
            yield (
                samples,
                np.where(found.success, found.rows_for("estimate", case.model.names), np.nan),
            )


def too_few(case: Case, judged: int, tried: int) -> str | None:
    if tried < FEWEST_JUDGED:
        return f"The budget left room for only {tried} samples. Raise max_fits."
    if judged < max(FEWEST_JUDGED, tried / 8):
        worst = max(case.ladder.rungs, key=lambda rung: rung.failure_share * rung.count)
        why = worst.failure_report() if worst.failure_share > 0.5 else "Few samples have an MLE"
        return (
            f"Only {judged} of {tried} samples had both an estimate and a maximum to compare it "
            f"with. {why}."
        )
    return None


def shortfall(witness: Witness) -> str:
    """A clause on how far an estimate is from the higher point."""
    better = listed(witness.better or {})
    if witness.gain == np.inf:
        return (
            f"the estimate {listed(witness.estimate)} is impossible for the data, unlike {better}"
        )
    return (
        f"{better} has a log-likelihood higher by {witness.gain:.3g} than the estimate "
        f"{listed(witness.estimate)}"
    )


class Maximum(ExactCheck):
    name = "maximum"
    claim = "On every sample, no other theta is more likely than the estimate."
    tolerance = GAIN_TOLERANCE

    def judge(self, case: Case, tolerance: float) -> Finding:
        # Rival maxima are commonest in the smallest samples; loose stopping shows in the largest.
        least, cheap = 5 * len(case.theta), case.model.path.compiled
        larger = {n: count for n, count in ((25, 64), (100, 24), (1600, 4)) if n > least}
        counts = {least: _SMALLEST_SAMPLES if cheap else _SMALLEST_SAMPLES // 5} | larger
        found, sizes = [np.empty(0)], []
        for samples, estimates in batches(case, counts):
            rivals = find_higher(case.model, samples, estimates, case.theta)
            if (row := rivals.worst(tolerance)) is not None:
                beaten = int(np.sum(rivals.gain > tolerance))
                opening = (
                    f"On {beaten} of {samples.count} samples of size {samples.n:,}, the estimate "
                    f"is not the maximum (tolerance {tolerance:g}). On the worst"
                )
                witness = rivals.witness(case.model, samples, estimates, row)
                worst = samples.take(np.array([row]))
                return self._violated(case, opening, worst, row, witness, beaten / samples.count)
            found.append(rivals.gain)
            sizes.append(samples.n)
        gain = np.concatenate(found)
        judged = int(np.sum(~np.isnan(gain)))
        if why := too_few(case, judged, len(gain)):
            return self.finding(Verdict.inconclusive, why)
        skipped = f" Another {len(gain) - judged} had no estimate or no MLE." * (judged < len(gain))
        return self.finding(
            Verdict.holds,
            f"On {judged} samples of size {sizes[0]:,} to {sizes[-1]:,}, an independent search "
            f"gained at most {max(np.nanmax(gain), 0):.1g} in log-likelihood, against a tolerance "
            f"of {tolerance:g}.{skipped}",
        )

    def second_look(self, case: Case, tolerance: float) -> Finding | None:
        """The first wild estimate at each n."""
        for rung in case.ladder.rungs:
            wild = np.any([rung.outliers(name) for name in case.model.names], axis=0)
            for row in np.flatnonzero(wild)[:1].tolist():
                sample = case.ladder.theory.cell(rung.n).samples(row, row + 1)
                estimate = rung.estimates.rows_for("estimate", case.model.names)[:, [row]]
                rivals = find_higher(case.model, sample, estimate, case.theta)
                if rivals.worst(tolerance) is not None:
                    opening = (
                        f"Of {rung.count:,} samples of size {rung.n:,}, {wild.sum():,} gave a wild "
                        "estimate. On the first"
                    )
                    witness = rivals.witness(case.model, sample, estimate, 0)
                    return self._violated(case, opening, sample, row, witness, wild.mean())
        return None

    def _violated(
        self, case: Case, opening: str, sample: Samples, row: int, witness: Witness, share: float
    ) -> Finding:
        """`sample` is the replicate `row`, and one of the `share` that show the fault."""
        cause = why_lower(case.model, case.estimator, sample, witness, share)
        reason = f"{opening}, {shortfall(witness)}. {cause} {sample_sentence(witness.sample)}"
        source = witness_source(case.ladder.theory.cell(sample.n), row, witness)
        return self.finding(Verdict.violated, reason, witness=witness, reproduce=source)


def why_lower(
    model: BaseModel, estimator: Estimator, sample: Samples, witness: Witness, share: float = 1.0
) -> str:
    """The likely cause, for an estimate that is beaten on this `share` of samples."""
    if not estimator.opaque and estimator.fitted(model).closed_form(sample) is not None:
        return "The model's closed-form `mle` does not maximise its log-density; mend or remove it."
    theta = np.array([[witness.estimate.get(name, np.nan)] for name in model.params])
    if witness.gain != np.inf and is_member(model, theta)[0]:
        fits = fit_samples(model, sample)
        climbed = climb_from(fits.likelihood, theta, lengths=fits.lengths)
        if climbed.value[0] - fits.likelihood.value(theta)[0] < GAIN_TOLERANCE:
            return "The estimate is only a local maximum; try several starts."
    if share < 0.5:
        return "Most samples are fine, so the optimiser probably stops short, or is clipped."
    return (
        "Either the optimiser stops short or is clipped, or this is another estimator than the MLE."
    )
