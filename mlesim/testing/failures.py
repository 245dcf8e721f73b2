"""How a check fails a test, and the seed that makes it do so again."""

import os
import secrets
import textwrap

from mlesim.checks import Finding, Verification
from mlesim.errors import InputError, whole_number

SEED_VARIABLE = "MLESIM_SEED"
_FRESH_SEED = secrets.randbelow(10**9)


class Violated(AssertionError):
    """The estimator lacks a property."""


class Inconclusive(AssertionError):
    """The budget was not enough to tell."""


def read_seed(seed: int | None) -> int:
    """The one given; or else the environment's, which may be "random"; or else 0."""
    if seed is not None:
        return whole_number("seed", seed, 0)
    text = os.environ.get(SEED_VARIABLE, "").strip().casefold() or "0"
    if text != "random" and not text.isdecimal():
        raise InputError(f'{SEED_VARIABLE} must be a whole number or "random", not {text!r}.')
    return _FRESH_SEED if text == "random" else int(text)


def message(headline: str, reason: str, source: str | None, traceback: str | None = None) -> str:
    raised = [textwrap.indent(traceback.rstrip(), "    ")] if traceback else []
    again = ["To see it again:", textwrap.indent(source, "    ")] if source else []
    return "\n".join([headline, reason, *raised, *again])


def told(finding: Finding, title: str) -> str:
    headline = f"{finding.name} is {finding.verdict} for {title}."
    return message(headline, finding.reason, finding.reproduce, finding.traceback)


def told_together(check: Verification, findings: list[Finding]) -> str:
    """Each cause in full, with its consequences by name."""
    parts = []
    for cause in dict.fromkeys(map(check.cause_of, findings)):
        others = [f.name for f in findings if f is not cause and check.cause_of(f) is cause]
        parts.append(
            told(cause, check.title) + f"\nIt explains: {', '.join(others)}." * bool(others)
        )
    return "\n\n".join(parts)
