"""What pytest needs so that mlesim's checks work with no settings. It imports nothing heavy."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Generator
from contextlib import suppress
from itertools import chain
from typing import Any

import pytest

#: The attribute of a report that holds the time for which its case waited for the sweep.
_SWEEP_SECONDS = "mlesim_sweep_seconds"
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


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """The sweep serves all of a test's cases, so its time is not that of the first to run."""
    report = (yield).get_result()
    check: Any = getattr(getattr(item, "callspec", None), "params", {}).get("check")
    if report.when == "call" and type(check).__module__ == "mlesim.testing.suite":
        report.duration = max(report.duration - check.sweep_seconds, 0.0)
        setattr(report, _SWEEP_SECONDS, check.sweep_seconds)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    _list_inconclusive(terminalreporter)
    if terminalreporter.config.getoption("durations") is not None:
        _list_sweeps(terminalreporter)


def _list_sweeps(terminalreporter: pytest.TerminalReporter) -> None:
    """Under pytest-xdist several cases may wait for one sweep, so the longest wait counts."""
    sweeps: dict[str, float] = {}
    for report in chain.from_iterable(terminalreporter.stats.values()):
        if seconds := getattr(report, _SWEEP_SECONDS, None):
            test = report.nodeid.partition("[")[0]
            sweeps[test] = max(seconds, sweeps.get(test, 0.0))
    if sweeps:
        terminalreporter.section("mlesim: sweeps shared by a test's cases")
        for test in sorted(sweeps, key=sweeps.__getitem__, reverse=True):
            terminalreporter.write_line(f"{sweeps[test]:.2f}s {test}")


def _list_inconclusive(terminalreporter: pytest.TerminalReporter) -> None:
    notes = [
        f"{report.nodeid}: {line.removeprefix(NOTE)}"
        for report in terminalreporter.stats.get("passed", [])
        for line in report.capstdout.splitlines()
        if line.startswith(NOTE)
    ]
    if notes:
        terminalreporter.section("mlesim: inconclusive thetas")
        terminalreporter.write_line("\n".join(notes))
