"""The results of a verification: a verdict for each property, and what they add up to."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import mlesim.checks.printing as printing
from mlesim.checks.budget import Needs
from mlesim.checks.evidence import Curve, Errors, Evidence, MatchedCurves, Refits, Witness
from mlesim.errors import suggest
from mlesim.results import Result, plain

if TYPE_CHECKING:
    import pandas as pd

    from mlesim.simulation import Study
    from mlesim.simulation.sources import Origin

#: The characters of a scenario's value that a title shows.
_LONGEST_VALUE = 40


class Verdict(StrEnum):
    holds = "holds"
    violated = "violated"
    inconclusive = "inconclusive"
    not_applicable = "not_applicable"

    @property
    def passes(self) -> bool:
        return self in (Verdict.holds, Verdict.not_applicable)


@dataclass(frozen=True, eq=False, repr=False)
class Finding(Result):
    """The verdict on one property, with its reason and its evidence."""

    name: str
    verdict: Verdict
    reason: str
    #: What the property says, in plain words.
    claim: str = ""
    gating: bool = True
    #: A few words for the table of verdicts.
    brief: str = ""
    #: The estimated quantity that a limit's reason is about, unless it holds.
    parameter: str | None = None
    #: The traceback of an exception in the estimator, if that is the cause.
    traceback: str | None = None
    #: For `inconclusive`, the options that were too small.
    needs: Needs = field(default_factory=dict)
    #: Python source that shows a violation again.
    reproduce: str | None = None
    witness: Witness | None = None
    #: The property whose failure explains this verdict, and which should be mended first.
    follows_from: str | None = None
    #: For a limit that holds, the least simulated n from which its whole band was within the
    #: tolerance. A smaller n may do as well.
    within_tolerance_from: int | None = None
    #: For a limit that has not set in, about the n that it needs.
    needed_n: int | None = None
    curves: tuple[Curve, ...] = ()
    refits: tuple[Refits, ...] = ()
    twins: tuple[MatchedCurves, ...] = ()

    @property
    def word(self) -> str:
        """The verdict as it is shown. What does not gate is a plain yes or no."""
        answers = {} if self.gating else {Verdict.holds: "yes", Verdict.violated: "no"}
        return answers.get(self.verdict, self.verdict.replace("_", " "))

    def sections(self) -> list[str | pd.DataFrame]:
        return [f"{self.name}: {self.verdict}. {self.reason}", *printing.code_of(self)]

    def to_dict(self) -> dict[str, Any]:
        witness = self.witness and {k: _listed(v) for k, v in vars(self.witness).items()}
        return {
            "verdict": self.verdict.value,
            "reason": self.reason,
            "claim": self.claim,
            "gating": self.gating,
            "parameter": self.parameter,
            "traceback": self.traceback,
            "reproduce": self.reproduce,
            "witness": plain(witness),
            "follows_from": self.follows_from,
            "within_tolerance_from": self.within_tolerance_from,
            "needed_n": self.needed_n,
            "curves": plain([asdict(curve) for curve in self.curves]),
        }


class Target(NamedTuple):
    #: "true" or "pseudo_true".
    kind: str
    #: Not finite if the fitted model's MLE has no limit.
    value: float
    #: Its Monte Carlo standard error, which is 0 unless it was found by simulation.
    mcse: float


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Result, Mapping[str, Finding]):
    """What `verify` found: a mapping from each property's name to its `Finding`.

    `ok` says whether all is well, `print` gives a line for each property, and `details()` every
    reason. A finding has a `verdict`, a `reason` and, if it is violated, lines that `reproduce` it.
    """

    properties: dict[str, Finding]
    model: Origin
    #: The true parameters, or a generator's scenario.
    theta: dict[str, Any]
    #: By name, what each estimate is judged against.
    targets: dict[str, Target]
    #: The estimator's label.
    estimator: str
    seed: int
    alpha: float
    #: Python source that repeats the verification.
    call: str
    #: The data sets given to the estimator, and the observations in them.
    fits: int
    observations: int
    errors: tuple[Errors, ...]
    #: The one budget that might settle what is inconclusive, as a sentence; or empty.
    advice: str
    #: Which target each estimate has, as a sentence, if the fitted model is not the true one.
    about_targets: str
    #: The study is built when first asked for, since most callers want only the verdicts.
    build_study: Callable[[], Study] = field(kw_only=True)
    #: Gives the curves by property, and the errors, from more sizes and replicates.
    fill_ladder: Callable[[], Evidence] = field(kw_only=True)

    def __getitem__(self, name: str) -> Finding:
        if name not in self.properties:
            raise KeyError(
                f"{name!r} was not checked; there are verdicts on {', '.join(self.properties)}."
                + suggest(name, self.properties)
            )
        return self.properties[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.properties)

    def __len__(self) -> int:
        return len(self.properties)

    def __bool__(self) -> bool:
        """Otherwise `assert verify(...)` would pass for any estimator."""
        return self.ok

    @cached_property
    def study(self) -> Study:
        """The simulated fits behind the verdicts."""
        return self.build_study()

    @property
    def names(self) -> tuple[str, ...]:
        """The quantities that have a target."""
        return tuple(name for name, target in self.targets.items() if math.isfinite(target.value))

    def for_figures(self) -> Verification:
        """The same verdicts, with curves from evenly spaced sizes and from more replicates.

        The first call simulates those, for about as long again as the verification took.
        """
        return self._filled

    @cached_property
    def _filled(self) -> Verification:
        curves, errors = self.fill_ladder()
        findings = {k: replace(f, curves=curves.get(k, f.curves)) for k, f in self.items()}
        return replace(
            self, properties=findings, errors=errors, fill_ladder=lambda: (curves, errors)
        )

    def gating(self, verdict: Verdict) -> list[Finding]:
        """The gating findings with this verdict."""
        return [f for f in self.values() if f.gating and f.verdict == verdict]

    @property
    def ok(self) -> bool:
        """Whether every required property holds or does not apply."""
        return all(finding.verdict.passes for finding in self.values() if finding.gating)

    @property
    def exit_status(self) -> int:
        """0 if ok, 1 if a gating property is violated, and otherwise 3."""
        return 0 if self.ok else 1 if self.gating(Verdict.violated) else 3

    @property
    def title(self) -> str:
        """The model, its theta and the estimator, in a line."""
        theta = ", ".join(f"{name} = {_shown(value)}" for name, value in self.theta.items())
        return f"{self.model.name}{f' at {theta}' * bool(theta)}, estimated by {self.estimator}"

    @property
    def summary(self) -> str:
        """The outcome in a sentence or two."""
        if self.ok:
            idle = ", ".join(finding.name for finding in self.gating(Verdict.not_applicable))
            return "Every required property holds" + (
                f", or does not apply ({idle})." if idle else "."
            )
        return printing.causes_in_brief(self)

    def cause_of(self, finding: Finding) -> Finding:
        """The finding to mend first: this one, unless it follows from another that failed."""
        cause = self.properties.get(finding.follows_from or "")
        return self.cause_of(cause) if cause and not cause.verdict.passes else finding

    @property
    def ranked(self) -> list[Finding]:
        """The findings in reading order: each cause before its consequences, the worst first."""
        order, names = {Verdict.violated: 0, Verdict.inconclusive: 1}, list(self)

        def place(finding: Finding) -> tuple[bool, int, int, bool]:
            cause = self.cause_of(finding)
            rank = order.get(cause.verdict, 2) if cause.gating else 2
            return not finding.gating, rank, names.index(cause.name), finding is not cause

        return sorted(self.values(), key=place)

    def sections(self) -> list[str | pd.DataFrame]:
        return [*printing.sections(self, verbose=False)]

    def details(self) -> str:
        """The text that `print` shows, with the full reason for every property."""
        return "\n\n".join(printing.sections(self, verbose=True))

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "summary": self.summary,
            "model": self.model.name,
            "theta": plain(self.theta),
            "targets": plain({name: target._asdict() for name, target in self.targets.items()}),
            "estimator": self.estimator,
            "seed": self.seed,
            "alpha": self.alpha,
            "call": self.call,
            "advice": self.advice,
            "fits": self.fits,
            "observations": self.observations,
            "properties": {name: finding.to_dict() for name, finding in self.items()},
        }


def _shown(value: Any) -> str:
    return (
        f"{value:.10g}"
        if isinstance(value, float)
        else textwrap.shorten(str(value), _LONGEST_VALUE)
    )


def _listed(value: Any) -> Any:
    """A DataFrame as its columns; anything else as it is."""
    return value.to_dict("list") if hasattr(value, "columns") else value
