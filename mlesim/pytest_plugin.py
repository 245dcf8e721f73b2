"""What pytest needs so that mlesim's checks work with no settings. It imports nothing heavy."""

from __future__ import annotations

import inspect
import re
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pytest

#: Begins the line in which a passing case counts its inconclusive thetas.
NOTE = "mlesim: "
_CALLED_NAME = re.compile(r"([\w.]+)\(")
_FITTING_MODULES = ("mlesim.strategies", "mlesim.testing")


def pytest_runtest_setup(item: pytest.Item) -> None:
    """Lift Hypothesis's deadline from tests that fit: a first call compiles, and would be flaky."""
    test: Any = getattr(item, "function", None)
    given = getattr(test, "_hypothesis_internal_use_settings", None)
    if given is None or "mlesim.strategies" not in sys.modules:
        return
    from hypothesis import settings

    with suppress(OSError, AttributeError):  # The test has no source.
        # A deadline that the user wrote is another object, even where it equals the default.
        inherited = given.deadline is settings.get_profile("default").deadline
        if inherited and _calls_mlesim(inspect.unwrap(test.hypothesis.inner_test)):
            test._hypothesis_internal_use_settings = settings(given, deadline=None)


def _calls_mlesim(test: Any) -> bool:
    """Whether a test or its decorators call one of our strategies or assertions, by any name."""
    homes = list(test.__code__.co_names)  # These include the modules that it imports itself.
    for called in _CALLED_NAME.findall(inspect.getsource(test)):
        first, *rest = called.split(".")
        found = test.__globals__.get(first)
        for name in rest:
            found = getattr(found, name, None) if inspect.ismodule(found) else None
        if inspect.isfunction(found):
            homes.append(found.__module__ or "")
    return any(home.startswith(_FITTING_MODULES) for home in homes)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    notes = [
        f"{report.nodeid}: {line.removeprefix(NOTE)}"
        for report in terminalreporter.stats.get("passed", [])
        for line in report.capstdout.splitlines()
        if line.startswith(NOTE)
    ]
    if notes:
        terminalreporter.section("mlesim: inconclusive thetas")
        terminalreporter.write_line("\n".join(notes))
