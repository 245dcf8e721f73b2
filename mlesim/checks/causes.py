"""Which findings are only consequences of others."""

from dataclasses import replace

from mlesim.checks.verdicts import Finding, Verdict

#: The MLE has these properties, so an estimator that lacks one has missed the maximum.
AFTER_MAXIMUM = ("consistency", "efficiency")


def with_causes(findings: dict[str, Finding], names: list[str]) -> dict[str, Finding]:
    """The findings on `names`. A cause not among them is quoted by its first consequence."""
    findings |= _after_missed_maximum(findings)
    asked = {name: findings.pop(name) for name in names}
    for name, finding in asked.items():
        if cause := findings.pop(finding.follows_from or "", None):
            reason = f"{finding.reason} On {cause.name}: {cause.reason}"
            asked[name] = replace(finding, reason=reason)
    return asked


def _after_missed_maximum(findings: dict[str, Finding]) -> dict[str, Finding]:
    """The verdicts that a missed maximum explains.

    An efficient estimator is also unbiased and normal. Standard errors are a matter of their own.
    """
    violated = {name for name, finding in findings.items() if finding.verdict is Verdict.violated}
    if "maximum" not in violated:
        return {}
    explained = set(AFTER_MAXIMUM)
    if "efficiency" in violated:
        explained |= {"unbiasedness", "normality"}
    explained &= violated
    # With the budget to spare, invariance lacks a verdict for want of estimates to compare.
    invariance = findings.get("invariance")
    if invariance and invariance.verdict is Verdict.inconclusive and not invariance.needs:
        explained.add("invariance")
    return {
        name: replace(findings[name], follows_from=findings[name].follows_from or "maximum")
        for name in explained
    }
