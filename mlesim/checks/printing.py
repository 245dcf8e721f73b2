"""A verification as text: a line for each property, and then what did not hold."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from mlesim.results import TEXT_WIDTH

if TYPE_CHECKING:
    from mlesim.checks.verdicts import Finding, Verification


def sections(check: Verification, verbose: bool) -> Iterator[str]:
    """With `verbose`, every property has its full reason, and otherwise only those that failed."""
    head = check.title, check.about_targets, check.summary
    yield "\n".join(_filled(line) for line in head if line)
    yield _table(check)
    shown = [finding for finding in check.ranked if verbose or _needs_reason(check, finding)]
    for _, alike in groupby(shown, key=lambda finding: (finding.reason, finding.word)):
        yield from _explained(check, list(alike), verbose)
    if check.advice:
        yield _filled(check.advice)
    largest = max((errors.n for errors in check.errors), default=0)
    sizes = f" up to n = {largest:,}" * bool(largest)
    yield _filled(
        f"{check.fits:,} fits{sizes}, seed {check.seed}. These are limits; for your own n, use "
        "simulate or fit.check()." + " More: --verbose, or .details()." * (not verbose)
    )


def causes_in_brief(check: Verification) -> str:
    """What did not hold, with consequences counted apart from their causes."""
    failed = [finding for finding in check.ranked if _has_failed(finding)]
    causes = [finding for finding in failed if check.cause_of(finding) is finding]
    sentences = []
    for verdict in dict.fromkeys(finding.verdict for finding in causes):
        own = [finding for finding in causes if finding.verdict == verdict]
        sentences.append(f"{verdict.capitalize()}: {_names(own)}.")
        if explained := [f for f in failed if f not in own and check.cause_of(f) in own]:
            sentences.append(f"That explains the verdicts on {_names(explained)}.")
    return " ".join(sentences)


def code_of(finding: Finding) -> list[str]:
    """Its traceback and the lines that reproduce it, indented as code."""
    texts = (finding.traceback, finding.reproduce)
    return [textwrap.indent(text.rstrip(), "    ") for text in texts if text]


def _has_failed(finding: Finding) -> bool:
    return finding.gating and not finding.verdict.passes


def _names(findings: Iterable[Finding]) -> str:
    return ", ".join(finding.name for finding in findings)


def _table(check: Verification) -> str:
    rows = []
    for finding in check.ranked:
        cause = check.cause_of(finding)
        note = finding.brief if cause is finding else f"follows from {cause.name}"
        if not (finding.gating or finding.verdict == "not_applicable"):
            note = "for information, never a failure"
        is_under_cause = cause is not finding and finding.gating
        rows.append(("  " * is_under_cause + finding.name, finding.word, note))
    name_width, word_width = (max(len(row[k]) for row in rows) for k in (0, 1))
    return "\n".join(
        f"  {name:{name_width}}  {word:{word_width}}  {note}".rstrip() for name, word, note in rows
    )


def _needs_reason(check: Verification, finding: Finding) -> bool:
    """Of a consequence that has no verdict, the table says all that there is to say."""
    is_cause = check.cause_of(finding) is finding
    return _has_failed(finding) and (is_cause or finding.verdict == "violated")


def _explained(check: Verification, alike: list[Finding], verbose: bool) -> Iterator[str]:
    """Findings with one reason. A consequence is indented, and has no lines to paste of its own."""
    first = alike[0]
    is_cause = check.cause_of(first) is first
    reason, margin = first.reason.removesuffix(check.advice).rstrip(), "" if is_cause else "  "
    yield f"{margin}{_names(alike)}: {first.word}\n{_filled(reason, margin + '  ')}"
    if first.gating and (is_cause or verbose):
        yield from code_of(first)


def _filled(text: str, margin: str = "") -> str:
    return textwrap.fill(
        text, TEXT_WIDTH, initial_indent=margin, subsequent_indent=margin, break_on_hyphens=False
    )
