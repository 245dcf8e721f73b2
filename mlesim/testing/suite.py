"""`parametrize_with_checks`: a pytest case for each property, all served by one sweep."""

from __future__ import annotations

import atexit
import hashlib
import json
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar, cast

from filelock import FileLock
from hypothesis.strategies import SearchStrategy

from mlesim.checks.arguments import ALPHA, read_budget, read_properties
from mlesim.checks.budget import MAX_OBSERVATIONS
from mlesim.checks.exact.criterion import Objective, read_objective
from mlesim.distributions import Distribution
from mlesim.errors import InputError, probability, whole_number
from mlesim.simulation.design import read_scenarios
from mlesim.simulation.estimators import read_estimator
from mlesim.simulation.sources import Origin, resolve_origin
from mlesim.simulation.targets import TRUE
from mlesim.strategies import as_strategy, listed_thetas
from mlesim.testing.failures import Inconclusive, Violated, read_seed
from mlesim.testing.sweep import Sweep, Tally

#: At 4 ms a call, that is 80 seconds of one core.
MAX_FITS = 20_000
Test = TypeVar("Test", bound=Callable[..., Any])
Tallies = dict[str, Tally]
_DECORATED = Counter[str]()


@dataclass
class PropertyCheck:
    """One case. Calling it fails if the property is violated, or if no theta was conclusive."""

    name: str
    tallies: Callable[[], Tallies]
    #: The time that it waited for the sweep, which the plugin reports apart from the case's own.
    sweep_seconds: float = 0.0

    def __call__(self) -> None:
        __tracebackhide__ = True
        import pytest

        from mlesim.pytest_plugin import NOTE

        began = perf_counter()
        tallies = self.tallies()
        self.sweep_seconds = perf_counter() - began
        own = tallies[self.name]
        if own.violation:
            cause = f"This follows from {own.cause}; mend that first.\n" * bool(own.cause)
            headline, _, rest = own.violation.partition("\n")
            raise Violated(f"{headline}\n{cause}{rest}")
        if own.inapplicable and not own.held:
            pytest.skip(f"{self.name} does not apply. {own.inapplicable[0]}")
        if not own.held:
            why = own.inconclusive[0] if own.inconclusive else "Raise max_fits."
            raise Inconclusive(f"No theta gave a verdict on {self.name}. {why}")
        if own.inconclusive:
            total = own.held + len(own.inapplicable) + len(own.inconclusive)
            print(f"{NOTE}inconclusive at {len(own.inconclusive)} of {total} thetas")
            print("\n".join(own.inconclusive))

    def __repr__(self) -> str:
        return f"<the check of {self.name}>"


def parametrize_with_checks(
    model: Origin | str,
    *,
    estimator: object = None,
    target: str = TRUE,
    theta: Any = None,
    max_fits: int = MAX_FITS,
    expected_failures: Mapping[str, str] | None = None,
    properties: Iterable[str] | None = None,
    seed: int | None = None,
    alpha: float = ALPHA,
    tolerances: Mapping[str, float] | None = None,
    max_n: int | None = None,
    min_n: int | None = None,
    objective: Objective | None = None,
    workers: int | None = None,
) -> Callable[[Test], Test]:
    """Give a test the argument `check`, once for each gating property.

    `theta` is a strategy, or scenarios as for `simulate`; by default, `thetas(model)`. `max_fits`
    and `alpha` cover all the cases together. An expected failure that passes is a failure, and a
    property that does not apply is skipped. The other options are as for `verify`.
    """
    import pytest

    resolved, expected = resolve_origin(model), _read_expected(expected_failures)
    read_estimator(estimator)
    checks = read_properties(properties)
    has_objective = read_objective(objective) is not None
    read_budget(max_fits, MAX_OBSERVATIONS, min_n, max_n)
    names = [
        c.name
        for c in checks
        if c.gates_by_default(has_objective) or properties is not None or c.name in expected
    ]
    if stray := expected.keys() - names:
        raise InputError(
            f"expected_failures names {min(stray)}, which is not among the properties."
        )
    drawn = theta is None or isinstance(theta, SearchStrategy)
    if drawn and not isinstance(resolved, Distribution):
        raise InputError(
            "A DataGenerator has no domains to draw from; list its scenarios in theta."
        )
    scenarios = [] if drawn else [values for _, values in read_scenarios(theta)]
    listed = scenarios and listed_thetas(cast(Distribution, resolved), scenarios)
    budget = whole_number("max_fits", max_fits), read_seed(seed), probability("alpha", alpha)
    options = {"estimator": estimator, "tolerances": tolerances, "workers": workers}
    options |= {"min_n": min_n, "max_n": max_n, "objective": objective, "target": target}

    def swept() -> Tallies:
        sweep = Sweep(cast(Distribution, resolved), names, *budget, options)
        if drawn:
            sweep.over_strategy(as_strategy(cast(Distribution, resolved), theta))
        else:
            sweep.over_list(listed)
        return sweep.tallies

    def decorate(test: Test) -> Test:
        place = f"{test.__module__} {test.__qualname__} {os.environ.get('PYTEST_CURRENT_TEST')}"
        _DECORATED[place] += 1  # A factory may make several tests of one name.
        tallies = cache(partial(_once_for_all_workers, f"{place} {_DECORATED[place]}", swept))
        cases = [
            pytest.param(
                PropertyCheck(name, tallies),
                id=name,
                marks=[pytest.mark.xfail(reason=expected[name], raises=Violated, strict=True)]
                if name in expected
                else [],
            )
            for name in names
        ]
        return cast(Test, pytest.mark.parametrize("check", cases)(test))

    return decorate


def _read_expected(expected: Mapping[str, str] | None) -> Mapping[str, str]:
    if expected is None:
        return {}
    if not isinstance(expected, Mapping) or not all(
        isinstance(reason, str) and reason.strip() for reason in expected.values()
    ):
        raise InputError(
            'expected_failures must give each a reason, as in {"maximum": "divides by n - 1"}, '
            f"not {expected!r}."
        )
    for name in expected:
        read_properties([name])
    return expected


def _once_for_all_workers(place: str, swept: Callable[[], Tallies]) -> Tallies:
    """Under pytest-xdist the first worker to need the sweep runs it, and the others read it."""
    if not (run := os.environ.get("PYTEST_XDIST_TESTRUNUID")):
        return swept()
    key = hashlib.sha256(f"{run} {place}".encode()).hexdigest()[:32]
    path = Path(tempfile.gettempdir(), f"mlesim-{key}.json")
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            path.write_text(json.dumps({name: asdict(one) for name, one in swept().items()}))
            for left in (path, path.with_suffix(".lock")):
                atexit.register(left.unlink, missing_ok=True)
        return {name: Tally(**fields) for name, fields in json.loads(path.read_text()).items()}
