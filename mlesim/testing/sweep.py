"""Verify at many thetas within one budget, and shrink what is violated.

The exact properties cost few fits, so they are tried at dozens of thetas. The limits cost
thousands, and get a few: the simplest, one that has looked suspect, and the most extreme.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random
from typing import Any

import numpy as np
from hypothesis import Phase, Verbosity, find, settings
from hypothesis.errors import NoSuchExample
from hypothesis.strategies import SearchStrategy

from mlesim.checks import CHECKS, Finding, Verdict, Verification, verify
from mlesim.checks.budget import MAX_OBSERVATIONS
from mlesim.checks.case import ExactCheck
from mlesim.checks.causes import AFTER_MAXIMUM
from mlesim.checks.reference import FIRST_N
from mlesim.distributions import Distribution
from mlesim.distributions.information import score_moments
from mlesim.testing.failures import told

Scenario = Mapping[str, Any]
_CANDIDATES = 120
_QUICK_THETAS, _QUICK_FITS = 48, 48
_DEEP_THETAS = 4
#: About what the limits of a correct estimator take at one theta.
_DEEP_FITS = 3000
#: The share of the budget for the quick thetas, and for shrinking what they find.
_QUICK_SHARE, _SHRINK_SHARE = 0.125, 0.25


@dataclass
class Tally:
    """What became of one property."""

    violation: str = ""
    #: The property that explains the violation, if another does.
    cause: str = ""
    held: int = 0
    inconclusive: list[str] = field(default_factory=list)
    #: The reasons at the thetas where it does not apply.
    inapplicable: list[str] = field(default_factory=list)


class Sweep:
    def __init__(
        self,
        model: Distribution,
        names: Sequence[str],
        max_fits: int,
        seed: int,
        alpha: float,
        options: Mapping[str, Any],
    ) -> None:
        self._model, self._seed, self._alpha, self._options = model, seed, alpha, options
        self._budget = self._left = max_fits
        self.tallies = {name: Tally() for name in names}
        self._violated_at: dict[str, Scenario] = {}
        self._passed: set[tuple[str, str]] = set()

    def over_list(self, scenarios: Sequence[Scenario]) -> None:
        """Each gets an equal share of what the earlier ones have left."""
        for done, scenario in enumerate(scenarios):
            fits = self._left // (len(scenarios) - done)
            self._try(scenario, list(self.tallies), fits, self._alpha / len(scenarios))

    def over_strategy(self, strategy: SearchStrategy[Scenario]) -> None:
        drawn: dict[str, Scenario] = {}
        self._find(strategy, lambda theta: drawn.setdefault(repr(theta), theta) is None)
        exact = [name for name in self.tallies if isinstance(CHECKS[name], ExactCheck)]
        share = 1.0 if len(exact) == len(self.tallies) else _QUICK_SHARE
        most = _QUICK_THETAS if self._model.path.compiled else _QUICK_THETAS // 4
        quick = min(most, int(share * self._budget) // _QUICK_FITS)
        candidates = self._spread_out(list(drawn.values()), max(quick, _DEEP_THETAS))
        suspects = self._quickly(candidates[:quick], exact)
        for name in exact:
            self._shrink(strategy, name, _QUICK_FITS, int(_SHRINK_SHARE * self._left))
        if share < 1:
            self._deeply([candidates[0], *suspects[:1], *candidates[1:]])
            for name in self.tallies:
                if name not in exact:
                    self._shrink(strategy, name, 2 * _DEEP_FITS, self._left)

    def _quickly(self, chosen: list[Scenario], names: list[str]) -> list[Scenario]:
        """Returns the thetas at which a property was violated, or large samples were not fitted."""
        suspects = []
        for scenario in chosen:
            check = self._try(scenario, names, _QUICK_FITS, self._alpha / (2 * len(chosen)))
            if check is not None and (check.exit_status == 1 or _fails_on_large_samples(check)):
                suspects.append(scenario)
        return suspects

    def _deeply(self, candidates: list[Scenario]) -> None:
        distinct = {repr(scenario): scenario for scenario in candidates}.values()
        for done, scenario in enumerate(list(distinct)[:_DEEP_THETAS]):
            if done and self._left < _DEEP_FITS:
                return
            # A slow corner must not take all the fits or the time.
            fits = max(self._left * 3 // 4, min(self._left, _DEEP_FITS))
            observations = MAX_OBSERVATIONS // (4 if done else 1)
            alpha = self._alpha / (2 * _DEEP_THETAS)
            self._try(scenario, list(self.tallies), fits, alpha, max_observations=observations)

    def _try(
        self, scenario: Scenario, names: list[str], fits: int, alpha: float, **limits: int
    ) -> Verification | None:
        """Verify those of `names` that are not yet violated."""
        names = [name for name in names if not self.tallies[name].violation]
        if not names or fits < 1:
            return None
        check = self._verify(scenario, names, fits, alpha, **limits)
        for name, finding in check.items():
            tally = self.tallies[name]
            if finding.verdict is Verdict.violated:
                tally.violation, self._violated_at[name] = told(finding, check.title), scenario
                tally.cause = self._cause(check, finding)
            elif finding.verdict is Verdict.inconclusive:
                tally.inconclusive.append(told(finding, check.title))
            elif finding.verdict is Verdict.holds:
                tally.held += 1
            else:
                tally.inapplicable.append(finding.reason)
            if finding.verdict.passes:
                self._passed.add((name, repr(scenario)))
        return check

    def _cause(self, check: Verification, finding: Finding) -> str:
        """A cause that an earlier theta showed is not verified again, so `check` lacks it."""
        root = check.cause_of(finding)
        candidates = (root.follows_from, "maximum" if root.name in AFTER_MAXIMUM else None)
        earlier = (name for name in candidates if name in self._violated_at)
        return next(earlier, None) or ("" if root is finding else root.name)

    def _verify(
        self, scenario: Scenario, names: list[str], fits: int, alpha: float, **limits: int
    ) -> Verification:
        options = {"max_fits": fits, "alpha": alpha, "seed": self._seed, **limits, **self._options}
        check = verify(self._model, scenario, properties=names, **options)
        self._left -= check.fits
        return check

    def _shrink(
        self, strategy: SearchStrategy[Scenario], name: str, fits: int, allowance: int
    ) -> None:
        """Replay the draws up to the violation at no cost, then let Hypothesis simplify it."""
        if name not in self._violated_at or self.tallies[name].cause:
            return
        found = {repr(self._violated_at[name]): self.tallies[name].violation}
        floor, reached = self._left - allowance, False

        def is_violated(scenario: Scenario) -> bool:
            nonlocal reached
            key = repr(scenario)
            reached = reached or bool(found.get(key))
            if reached and key not in found:
                found[key] = ""
                affordable = self._left - fits >= floor and (name, key) not in self._passed
                if affordable and self._is_ordinary(scenario):
                    check = self._verify(scenario, [name], fits, self._alpha / (2 * _QUICK_THETAS))
                    found[key] = told(check[name], check.title) * (check.exit_status == 1)
            return bool(found.get(key))

        if (simplest := self._find(strategy, is_violated)) is not None:
            self.tallies[name].violation = found[repr(simplest)]

    def _find(
        self, strategy: SearchStrategy[Scenario], condition: Callable[[Scenario], bool]
    ) -> Scenario | None:
        """The same draws each time, whatever profile the user has loaded."""
        fixed = settings(
            settings.get_profile("default"),
            max_examples=_CANDIDATES,
            database=None,
            deadline=None,
            phases=(Phase.generate, Phase.shrink),
            verbosity=Verbosity.quiet,
        )
        with suppress(NoSuchExample):
            return find(strategy, condition, settings=fixed, random=Random(self._seed))
        return None

    def _spread_out(self, scenarios: list[Scenario], count: int) -> list[Scenario]:
        """The simplest first, and then each time the furthest from all those before it."""
        values = np.array([self._model.at(scenario)[1] for scenario in scenarios])
        points = np.sign(values) * np.log1p(np.abs(values) * 1e7)
        points /= np.maximum(np.ptp(points, axis=0), 1e-300)
        distance, order = np.full(len(points), np.inf), list[Scenario]()
        while distance.max() >= 0 and len(order) < count:
            k = int(distance.argmax())
            if self._is_ordinary(scenarios[k]):
                order.append(scenarios[k])
                distance = np.minimum(distance, np.linalg.norm(points - points[k], axis=1))
            distance[k] = -1
        return order or scenarios[:1]

    def _is_ordinary(self, scenario: Scenario) -> bool:
        """Where a model stops being regular, as gev does at -1/2, no estimator is to blame."""
        model, theta = self._model.at(scenario)
        if not model.path.compiled:
            return True
        centre = np.array([domain.centre for domain in model.params.values()])
        usual = model.by_structure("regular", lambda: score_moments(model, centre, FIRST_N).regular)
        moments = score_moments(model.prepared(), theta, FIRST_N)
        # The information can be singular at some thetas alone, as where two components coincide.
        if (flat := moments.null_directions.shape[1]) and flat > _usual_nullity(model):
            return False
        # Where a derived quantity is level, as p (1 - p) is at a half, its limit is not normal.
        step = moments.units[:, None] / FIRST_N**0.5 * np.eye(len(theta))
        with np.errstate(all="ignore"):
            down, here, up = (model.quantities(theta[:, None] + k * step) for k in (-1, 0, 1))
            level = np.abs(up - down).max(axis=1) < np.abs(up - 2 * here + down).max(axis=1)
        return bool((moments.regular >= usual).all() and not level.any())


def _usual_nullity(model: Distribution) -> int:
    """In how many directions the information is singular at a theta with nothing special."""

    def count() -> int:
        points = model.region.scattered(np.random.default_rng(0), 3).T
        found = (score_moments(model.prepared(), theta, FIRST_N) for theta in points)
        return min((moments.null_directions.shape[1] for moments in found), default=0)

    return model.remembered("usual nullity", count)


def _fails_on_large_samples(check: Verification) -> bool:
    outcomes = check.study.cell_results if check.fits else []
    results = (e for o in outcomes if o.n >= 100 for e in o.chunk.estimates.values())
    return not all(estimates.success.all() for estimates in results)
