import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

OUTSIDE = Path(__file__).with_name("outside")


@pytest.fixture
def run_pytest(tmp_path):
    shutil.copytree(OUTSIDE, tmp_path, dirs_exist_ok=True)

    def run(*arguments, source=None, **variables):
        if source:
            (tmp_path / "test_library.py").write_text(source)
        # Without CI set, Hypothesis has the deadline that a user's own machine would have.
        inherited = {k: v for k, v in os.environ.items() if not re.match("CI$|PYTEST_", k)}
        command = [sys.executable, "-m", "pytest", "-q", "--hypothesis-seed=0", *arguments]
        options = {"cwd": tmp_path, "env": inherited | variables}
        return subprocess.run(command, capture_output=True, text=True, **options)

    return run


def test_a_correct_estimator_passes(run_pytest):
    result = run_pytest()
    assert result.returncode == 0, result.stdout
    assert "9 passed" in result.stdout


@pytest.mark.parametrize("bug", runpy.run_path(str(OUTSIDE / "library.py"))["BUGS"])
def test_a_planted_bug_fails(run_pytest, bug):
    result = run_pytest("-x", "-k", "everything", BUG=bug)
    assert result.returncode == 1
    assert re.search(r"Violated: \w+ is violated for gamma at", result.stdout), result.stdout
    assert "To see it again" in result.stdout


def test_workers_share_one_budget_and_expected_failures_are_strict(run_pytest, tmp_path):
    result = run_pytest(
        "-n2",
        "-rfx",
        source="""
from mlesim.testing import parametrize_with_checks

def fit(x):
    with open("calls", "a") as calls:
        calls.write(".")
    return x.mean(), x.std(ddof=1)

@parametrize_with_checks(
    "normal", estimator=fit, max_fits=5000, workers=1,
    expected_failures={"maximum": "divides by n - 1", "invariance": "so", "efficiency": "wrongly"},
)
def test_everything(check):
    check()
""",
    )
    assert "1 failed, 5 passed, 2 xfailed" in result.stdout, result.stdout
    assert "FAILED test_library.py::test_everything[efficiency]" in result.stdout
    assert 2000 < (tmp_path / "calls").stat().st_size <= 5000


def test_a_slow_fit_meets_no_deadline(run_pytest):
    result = run_pytest(
        source="""
import time
from hypothesis import given, settings
from mlesim.strategies import datasets
from mlesim.testing import assert_maximum

@settings(max_examples=2)
@given(datasets("exponential"))
def test_on_any_data(x):
    assert_maximum("exponential", x, estimator=lambda x: time.sleep(0.3) or 1 / x.mean())
"""
    )
    assert result.returncode == 0, result.stdout


def test_other_deadlines_stay(run_pytest):
    result = run_pytest(
        source="""
from hypothesis import given, settings, strategies as st
from mlesim.strategies import thetas as drawn

def datasets():
    return st.just(0)

@given(datasets())
def test_unrelated(x):
    assert settings().deadline is not None

@settings(deadline=200, max_examples=1)
@given(drawn("exponential"))
def test_explicit(theta):
    assert settings().deadline is not None

@settings(max_examples=1)
@given(drawn("exponential"))
def test_renamed(theta):
    assert settings().deadline is None
"""
    )
    assert "3 passed" in result.stdout, result.stdout
