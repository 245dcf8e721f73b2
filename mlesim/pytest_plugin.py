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
_CALLS = re.compile(r"\b(thetas|datasets|assert_(properties|maximum|\w*variant))\(")


def pytest_runtest_setup(item: pytest.Item) -> None:
    """Lift Hypothesis's deadline from tests that fit: a first call compiles, and would be flaky."""
    test: Any = getattr(item, "function", None)
    given = getattr(test, "_hypothesis_internal_use_settings", None)
    if given is None or "mlesim.strategies" not in sys.modules:
        return
    from hypothesis import settings

    with suppress(OSError, AttributeError):  # The test has no source.
        untouched = given.deadline == settings.get_profile("default").deadline
        if untouched and _CALLS.search(inspect.getsource(test.hypothesis.inner_test)):
            test._hypothesis_internal_use_settings = settings(given, deadline=None)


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
