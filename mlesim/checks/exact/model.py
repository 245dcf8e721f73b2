"""The model itself: `sample` draws from the density, and theta is identified."""

from mlesim.checks.case import Case, ExactCheck
from mlesim.checks.verdicts import Finding, Verdict

_BRIEF = "sampler matches density; theta identified"


class ModelIsSound(ExactCheck):
    name = "model"
    claim = "The sampler draws from the density, and no other theta gives the same law."

    def excuse(self, case: Case) -> Finding | None:
        return None if case.source.with_likelihood() else super().excuse(case)

    def judge(self, case: Case, tolerance: float) -> Finding:
        found = case.validity
        if found.excusable:
            return self.finding(Verdict.inconclusive, f"{found.blocker}")
        if found.fault:
            return self.finding(Verdict.violated, found.fault.detail)
        passed = "; ".join([*found.passed, "and theta is identified."])
        return self.finding(Verdict.holds, passed[0].upper() + passed[1:], brief=_BRIEF)
