"""The verdict on invariance, from fresh fits of simulated samples in other coordinates."""

from __future__ import annotations

import numpy as np

from mlesim.checks.case import Case, ExactCheck
from mlesim.checks.exact.invariance import is_derived_apart, refit_afresh, why_not_invariant
from mlesim.checks.exact.loglik_gap import GAIN_TOLERANCE
from mlesim.checks.exact.maximum import (
    OUR_SHORTFALL,
    batches,
    is_our_search,
    reported,
    shortfall,
    too_few,
)
from mlesim.checks.verdicts import Finding, Verdict
from mlesim.checks.wording import sample_sentence, witness_source

_SAMPLES = 24


class Invariance(ExactCheck):
    name = "invariance"
    claim = "A function of the estimate is the MLE of that function of theta."
    tolerance = GAIN_TOLERANCE

    def judge(self, case: Case, tolerance: float) -> Finding:
        n = 100 if len(case.theta) <= 10 else 400
        batch = next(batches(case, {n: _SAMPLES}), None)
        if batch is None:
            return self.finding(Verdict.inconclusive, f"{too_few(0, 0)}")
        samples, estimates = batch[0], reported(case.model, batch[1])
        found = refit_afresh(case.model, samples, estimates, case.theta)
        refits = tuple(pair for one in found for pair in one.pairs)
        for one in found:
            if (row := one.gaps.worst(tolerance)) is not None:
                ours = is_our_search(case.model, case.estimator, samples)
                witness = one.gaps.witness(case.model, samples, estimates, row)
                cause = OUR_SHORTFALL if ours else why_not_invariant(case.model, one, found)
                reason = (
                    f"On {np.sum(one.gaps.gain > tolerance)} of {samples.count} samples of size "
                    f"{n}, a fresh fit in {one.title} coordinates is more likely than the "
                    f"transformed estimate (tolerance {tolerance:g}). On the worst, "
                    f"{shortfall(witness)}. {cause} {sample_sentence(witness.sample)}"
                )
                source = witness_source(case.ladder.theory.cell(n), row, witness)
                evidence = {"witness": witness, "reproduce": source, "refits": refits}
                verdict = Verdict.inconclusive if ours else Verdict.violated
                follows = None if is_derived_apart(case.model, one, found) else "maximum"
                return self.finding(verdict, reason, follows_from=follows, **evidence)
        # A fresh fit that ends lower has missed the maximum, and says nothing of the estimate.
        agreed = np.abs([one.gaps.gain for one in found]) <= tolerance
        judged = int(agreed.sum(axis=1).max())
        if why := too_few(judged, samples.count):
            failures = case.ladder[n].failure_report() + "." if not batch[1].success.all() else ""
            return self.finding(Verdict.inconclusive, f"{why} {failures}".strip(), refits=refits)
        titles = ", ".join(one.title for one, row in zip(found, agreed, strict=True) if row.any())
        reason = (
            f"On {judged} samples of size {n}, fresh fits in other coordinates ({titles}) reach "
            f"the log-likelihood of the transformed estimate, to within {tolerance:g}."
        )
        return self.finding(Verdict.holds, reason, refits=refits)
