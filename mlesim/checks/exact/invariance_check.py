"""The verdict on invariance, from fresh fits of simulated samples in other coordinates."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mlesim.checks.case import Case
from mlesim.checks.exact.counterexamples import shortfall, witness_source
from mlesim.checks.exact.invariance import is_derived_apart, refit_afresh, why_not_invariant
from mlesim.checks.exact.maximum import FEWEST_JUDGED, OUR_SHORTFALL, MaximisationCheck
from mlesim.checks.verdicts import Finding, Verdict
from mlesim.checks.wording import sample_sentence

_SAMPLES = 24


class Invariance(MaximisationCheck):
    name = "invariance"
    claim = "A function of the estimate is the MLE of that function of theta."

    def judge(self, case: Case, tolerance: float) -> Finding:
        criterion, model = case.criterion, case.criterion.model
        n = max(100 if len(model.params) <= 10 else 400, case.budget.min_n)
        if (batch := self.first(case, n, _SAMPLES)) is None:
            return self.too_few(case, n, 0, 0)
        if not (readable := criterion.batches(batch[0])):
            return self.too_few(case, n, 0, batch[0].count)
        rows, samples = max(readable, key=lambda part: len(part[0]))
        estimates = criterion.reported(batch[1].take(rows))
        found = refit_afresh(self.compared(case, samples, rows, estimates), criterion.theta)
        refits = tuple(pair for one in found for pair in one.pairs)
        for one in found:
            if (row := one.gaps.worst(tolerance)) is not None:
                ours, witness = (
                    criterion.is_our_search,
                    one.gaps.witness(model, samples, estimates, row),
                )
                cause = OUR_SHORTFALL if ours else why_not_invariant(model, one, found)
                reason = (
                    f"On {np.sum(one.gaps.gain > tolerance)} of {samples.count} samples of size "
                    f"{n}, a fresh fit in {one.title} coordinates is more likely than the "
                    f"transformed estimate (tolerance {tolerance:g}). On the worst, "
                    f"{shortfall(witness, criterion)}. {cause} {sample_sentence(witness.sample)}"
                )
                return self.finding(
                    Verdict.inconclusive if ours else Verdict.violated,
                    reason,
                    follows_from=None if is_derived_apart(model, one, found) else "maximum",
                    witness=witness,
                    reproduce=witness_source(case, n, int(rows[row]), witness),
                    refits=refits,
                )
        # A fresh fit that ends lower has missed the maximum, and says nothing of the estimate.
        agreed = np.abs([one.gaps.gain for one in found]) <= tolerance
        judged = int(agreed.sum(axis=1).max())
        if judged < FEWEST_JUDGED:
            return replace(self.too_few(case, n, judged, batch[0].count), refits=refits)
        titles = ", ".join(one.title for one, row in zip(found, agreed, strict=True) if row.any())
        reason = (
            f"On {judged} samples of size {n}, fresh fits in other coordinates ({titles}) reach "
            f"the log-likelihood of the transformed estimate, to within {tolerance:g}."
        )
        brief = "fits in other coordinates agree"
        return self.finding(Verdict.holds, reason, brief=brief, refits=refits)
