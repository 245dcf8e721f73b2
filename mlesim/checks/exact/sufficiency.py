"""Sufficiency: samples with the same estimate have proportional likelihoods.

It is no theorem that an MLE is sufficient, so by default this is a fact and not a failure.
"""

from __future__ import annotations

import numpy as np

from mlesim.arrays import Floats
from mlesim.checks.case import Case, ExactCheck
from mlesim.checks.evidence import MatchedCurves, Witness
from mlesim.checks.exact.loglik_gap import is_member
from mlesim.checks.exact.matched_samples import Pair, Pool, movable, numbers_of
from mlesim.checks.reference import SMALL_N
from mlesim.checks.verdicts import Finding, Verdict
from mlesim.checks.wording import listed, literal, runnable, source
from mlesim.distributions import Distribution

_THETAS, _MOST_TIES = 20, 64
#: The replicates among which to look for close estimates, and for equal ones.
_CONTINUOUS_POOL, _DISCRETE_POOL = 48, 256
#: The most fits that go into restoring estimates.
_ALLOWANCE = 500
#: The shares of fits that must succeed at the smaller n, and at the larger. Where many have no
#: MLE, a moved sample soon has none either.
_MOST_SUCCEED, _SOME_SUCCEED = 0.75, 1 / 3
#: Maxima that differ by g standard deviations move the log-likelihood ratio by some tens of g.
_RANGE_PER_SD = 100
#: The most that an optimiser's stopping rule may explain: the tolerance for a maximum.
_MOST_SLACK = 1e-3
#: The step, in standard deviations, over which the slope of the ratio is taken.
_SLOPE_STEP = 1e-5


class Sufficiency(ExactCheck):
    name = "sufficiency"
    claim = "The estimate carries all that the sample says about theta."
    gates = False
    tolerance = 1e-7

    def judge(self, case: Case, tolerance: float) -> Finding:
        pool = _pool(case)
        if not set(case.model.params) <= set(case.ladder.names):
            reason = "The estimator reports only some parameters, which cannot stand for them all."
            return self.finding(Verdict.not_applicable, reason)

        def is_decisive(pair: Pair) -> bool:
            assert pool is not None
            return _range(case, pair, pool.sd) - _explained(case.model, pair, pool.sd) > tolerance

        pairs = [*pool.ties(_MOST_TIES), *pool.restored(is_decisive)] if pool else []
        if pool is None or not pairs:
            return self.finding(
                Verdict.inconclusive,
                "No two different samples with the same estimate could be found or made. That "
                "happens with widely spread counts, structured data, a noisy estimator, or a "
                "small max_fits.",
            )
        with np.errstate(all="ignore"):
            ranges = np.array([_range(case, pair, pool.sd) for pair in pairs])
            excess = ranges - [_explained(case.model, pair, pool.sd) for pair in pairs]
            k = int(np.argmax(excess))
            twins = tuple(_curves(case.model, pairs[k], pool.sd, j) for j in range(len(pool.sd)))
        if excess[k] > tolerance:
            return self._violated(case, pairs[k], float(ranges[k]), twins)
        reason = (
            f"In {len(pairs)} pairs of different samples of size {pool.samples.n} with the same "
            f"estimate, the log-likelihoods differ by a constant, to within {ranges.max():.1g}. "
            "A smaller departure from sufficiency is not excluded."
        )
        return self.finding(Verdict.holds, reason, twins=twins)

    def _violated(
        self, case: Case, pair: Pair, spread: float, twins: tuple[MatchedCurves, ...]
    ) -> Finding:
        estimate = case.model.named(pair.estimate)
        witness = Witness(pair.first.one(0), estimate, twin=pair.second.one(0))
        how = f"varies by {spread:.3g}" if spread < np.inf else "is infinite at some theta"
        reason = (
            f"Two samples of size {pair.first.n} have the same estimate, {listed(estimate, 4)}, "
            f"but the difference of their log-likelihoods {how}, where it would be constant. The "
            "data say more about theta than the estimate does, so keep them, and prefer profile "
            "intervals."
        )
        first, second, code = literal(witness.sample), literal(witness.twin), None
        if first and second:
            curve = max(twins, key=lambda one: np.nanmax(np.abs(one.first - one.second), initial=0))
            points = curve.values if curve.discrete else curve.values[::10]
            at = source({**estimate, curve.name: points.tolist()})
            code = runnable(
                f"x = {first}\ny = {second}\n"
                f"a, b = (mlesim.fit({case.model.expression}, data) for data in (x, y))\n"
                f"at = {at}\nprint(a.log_likelihood(**at), b.log_likelihood(**at))"
            )
        return self.finding(Verdict.violated, reason, witness=witness, twins=twins, reproduce=code)


def _pool(case: Case) -> Pool | None:
    """At the smallest n at which enough fits succeed."""
    ladder, least = case.ladder, 2 * len(case.theta) + 6
    share = 1 / 16 if case.has_limits else 1 / 3
    values = numbers_of(ladder.reference.cell(least).samples(0, _CONTINUOUS_POOL))
    continuous = values is not None and movable(values).any()
    # With more parameters, the least samples often have no maximum, and their search is slow.
    first = max(least, SMALL_N) if continuous and len(case.theta) > 2 else least
    ours = case.objective is None and case.criterion.is_our_search
    for n, needed in ((first, _MOST_SUCCEED), (16 * least, _SOME_SUCCEED)):
        batch = ladder.first(n, _CONTINUOUS_POOL if continuous else _DISCRETE_POOL, share)
        if batch is None:
            return None
        samples, found = batch
        theta = found.rows_for("estimate", list(case.model.params))
        kept = np.flatnonzero(found.success & is_member(case.model, theta))
        if len(kept) >= max(needed * samples.count, 2):
            allowance = min(_ALLOWANCE, ladder.budget.portion(samples.n, share))
            return Pool(ladder, samples.take(kept), theta[:, kept], allowance, ours)
    return None


def _moved(model: Distribution, centre: Floats, steps: Floats) -> Floats:
    """`centre` moved by each column of `steps`, bent so as to stay inside the domains."""
    points = np.empty(steps.shape)
    for j, domain in enumerate(model.params.values()):
        if domain.values is not None:
            points[j] = np.resize(domain.values, steps.shape[1])
        elif domain.edge_distance(centre[j]) == 0:
            inward = 1 if centre[j] == domain.low else -1
            points[j] = np.clip(centre[j] + inward * np.abs(steps[j]), *domain.extremes)
        else:
            free = steps[j] / domain.unit(centre[j])
            points[j] = domain.move(centre[j], np.clip(free, -2, 2) if domain.bounded else free)
    return points


def _logliks(model: Distribution, pair: Pair, points: Floats) -> Floats:
    rows = np.zeros(points.shape[1], dtype=np.int64)
    return np.array(
        [model.constrained_likelihood(one).value(points, rows) for one in (pair.first, pair.second)]
    )


def _explained(model: Distribution, pair: Pair, sd: Floats) -> float:
    """How much the ratio may vary because the two samples are not matched exactly.

    Equal estimates may come from maxima that differ a little, which the ratio's slope shows.
    Rounding shows in it too. The factor 10 allows for a slope that steepens further out.
    """
    points = _moved(model, pair.estimate, np.diag(sd * _SLOPE_STEP))
    first, second = _logliks(model, pair, np.column_stack([pair.estimate, points]))
    slope = np.ptp(first - second) / _SLOPE_STEP
    return float(_RANGE_PER_SD * pair.gap + np.fmin(10 * _RANGE_PER_SD * slope, _MOST_SLACK))


def _range(case: Case, pair: Pair, sd: Floats) -> float:
    """Of the two log-likelihoods' difference, over thetas around the estimate and the truth."""
    steps = np.random.default_rng(0).normal(size=(len(sd), _THETAS)) * sd[:, None]
    points = np.hstack([_moved(case.model, at, steps) for at in (pair.estimate, case.theta)])
    first, second = _logliks(case.model, pair, points)
    # Far below the peak, rounding is no longer small; where both are impossible, they agree.
    kept = (first > first.max() - 50) | (second > second.max() - 50)
    if not kept.any():
        return 0.0
    difference = (first - second)[kept]
    return float(np.ptp(difference)) if np.isfinite(difference).all() else np.inf


def _curves(model: Distribution, pair: Pair, sd: Floats, j: int) -> MatchedCurves:
    name, domain = list(model.params.items())[j]
    values = np.array(domain.values or ())
    if not domain.discrete:
        values = np.sort(_moved(model, pair.estimate, np.outer(sd, np.linspace(-2.5, 2.5, 41)))[j])
    points = np.tile(pair.estimate[:, None], len(values) + 1)
    points[j, 1:] = values
    first, second = _logliks(model, pair, points)
    estimate = float(pair.estimate[j])
    # On an end of the support, rounding may put the estimate just outside for one of the two.
    k = (np.isfinite(first) & np.isfinite(second)).argmax()
    return MatchedCurves(
        name, estimate, values, first[1:] - first[k], second[1:] - second[k], domain.discrete
    )
