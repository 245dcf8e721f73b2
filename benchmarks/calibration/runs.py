"""Which runs make up the calibration, and what each one records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from zlib import crc32

import numpy as np

from mlesim import verify

from . import any_truth
from .baselines import baseline_alarms
from .corpus import cases
from .families import CORNER_SHARE, REGULAR_FAMILIES, random_theta
from .records import Frequency, Kind, Multiple, Theta

PARTS = ("models", "estimators", "defects", "families", "any_truth")
#: The fields that tell one run from another, in a `Run` and in its row of results.
KEY = ("split", "part", "name", "theta_number", "seed", "method")
#: As many as a model from the literature has.
THETAS_FOR_A_FAMILY = 3

Row = dict[str, Any]


@dataclass(frozen=True)
class Run:
    split: str
    part: str
    name: str
    seed: int
    model: Any
    theta: Theta
    estimator: Any = None
    theta_number: int = 0
    #: "verify" or "baselines".
    method: str = "verify"
    #: What the summary needs to know of the case, so that it needs only the file of results.
    facts: Row = field(default_factory=dict)

    @property
    def label(self) -> Row:
        return {name: getattr(self, name) for name in KEY} | {"theta": self.theta} | self.facts

    def perform(self) -> Row:
        if self.method == "baselines":
            return baseline_alarms(self.model, self.theta, self.estimator, self.seed)
        check = verify(self.model, self.theta, estimator=self.estimator, seed=self.seed, workers=1)
        gating = [finding for finding in check.values() if finding.gating]
        return {
            "ok": check.ok,
            "verdicts": {finding.name: finding.verdict.value for finding in gating},
            "reasons": {each.name: each.reason for each in gating if not each.verdict.passes},
            "fits": check.fits,
        }


def planned_runs(parts: Sequence[str], seeds: range, baselines: bool) -> list[Run]:
    """Every case comes once before any comes again, so that a partial file covers them all."""
    runs = [run for seed in seeds for part in parts for run in _runs_of(part, seed)]
    if baselines:
        first = [run for run in runs if (run.seed, run.theta_number) == (seeds.start, 0)]
        runs += [
            replace(run, method="baselines") for run in first if run.split not in any_truth.CASES
        ]
    return sorted(
        runs, key=lambda r: (r.seed, r.method != "verify", r.theta_number, crc32(r.name.encode()))
    )


def _runs_of(part: str, seed: int) -> Iterator[Run]:
    if part in ("families", "any_truth"):
        yield from _family_runs(seed) if part == "families" else _any_truth_runs(seed)
        return
    for split, name, case in cases(part):
        start = split, part, name, seed, case.model
        if part == "models":
            for number, theta in enumerate(case.thetas):
                yield Run(*start, theta, theta_number=number, facts={"breaks": list(case.violated)})
        elif part == "estimators":
            yield Run(*start, case.theta, case.estimator, facts={"breaks": []})
        else:
            facts = _defect_facts(case.kind, case.size, case.breaks)
            yield Run(*start, case.theta, case.estimator, facts=facts)


def _defect_facts(kind: Kind, size: Multiple | Frequency, breaks: str) -> Row:
    measure = "multiple" if isinstance(size, Multiple) else "frequency"
    return {"kind": kind.value, "breaks": breaks.split(), measure: size.value}


def _any_truth_runs(seed: int) -> Iterator[Run]:
    """They have no baselines, which need the true model's information."""
    for split, named in any_truth.CASES.items():
        for name, case in named.items():
            part, facts = "models", {"breaks": case.breaks.split()}
            if case.defect:
                part, facts = "defects", _defect_facts(*case.defect, case.breaks)
            yield Run(split, part, name, seed, case.model, case.theta, case.estimator, facts=facts)


def _family_runs(seed: int) -> Iterator[Run]:
    for family in REGULAR_FAMILIES:
        rng = np.random.default_rng([seed, crc32(family.encode())])
        for number in range(THETAS_FOR_A_FAMILY):
            corner = bool(rng.random() < CORNER_SHARE)
            theta, facts = random_theta(family, rng, corner), {"breaks": [], "corner": corner}
            start = "development", "families", family, seed, family
            yield Run(*start, theta, theta_number=number, facts=facts)
