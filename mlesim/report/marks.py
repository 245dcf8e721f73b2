"""How a verdict is shown: a word, a sign and a tone, so that it never rests on colour alone."""

from dataclasses import dataclass

from mlesim.checks import Finding, Verdict, Verification


@dataclass(frozen=True)
class Mark:
    word: str
    sign: str
    #: A verdict's name, or "fact" for what is neither good nor bad.
    tone: str


_SIGNS = {"holds": "\u2713", "violated": "\u2715", "inconclusive": "?", "not_applicable": "\u2013"}


def mark_of(finding: Finding) -> Mark:
    verdict = finding.verdict.value
    if finding.gating:
        return Mark(finding.word, _SIGNS[verdict], verdict)
    return Mark(finding.word, "\u2022", "fact")


def overall_tone(check: Verification) -> str:
    return "holds" if check.ok else "violated" if check.gating(Verdict.violated) else "inconclusive"
