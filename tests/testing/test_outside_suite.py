import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mlesim.testing import Violated, parametrize_with_checks

OUTSIDE = Path(__file__).with_name("outside")
LIBRARY = runpy.run_path(str(OUTSIDE / "library.py"))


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


def test_a_correct_estimator_passes_and_its_sweep_is_timed_apart(run_pytest):
    result = run_pytest("--durations=0", "--durations-min=0", MAX_FITS="4000")
    assert result.returncode == 0, result.stdout
    assert "13 passed" in result.stdout  # Four of them are about deadlines.
    sweep = re.search(r"([\d.]+)s test_library.py::test_everything\n", result.stdout)
    first = re.search(r"([\d.]+)s call +test_library.py::test_everything\[model\]", result.stdout)
    assert float(first[1]) < float(sweep[1]) / 2


@pytest.mark.parametrize(("bug", "broken"), LIBRARY["BUGS"].items())
def test_a_planted_bug_fails(bug, broken):
    """benchmarks/suite.py runs the whole suite on each, with its default budget."""

    @parametrize_with_checks(
        "gamma",
        estimator=lambda x: LIBRARY["fit"](x, bug),
        properties=[broken],
        max_fits=480 if broken == "maximum" else 6000,
        max_n=1600,
        workers=1,
    )
    def test(check):
        check()

    (case,) = test.pytestmark[0].args[1]
    with pytest.raises(Violated, match=rf"(?s){broken} is violated for gamma at.*To see it again"):
        test(*case.values)


def test_workers_share_one_budget_and_expected_failures_are_strict(run_pytest, tmp_path):
    result = run_pytest(
        "test_library.py",
        "-n2",
        "-rfx",
        source="""
from mlesim.testing import parametrize_with_checks

def fit(x):
    with open("calls", "a") as calls:
        calls.write(".")
    return x.mean(), x.std(ddof=1)

@parametrize_with_checks(
    "normal", estimator=fit, max_fits=3000, workers=1,
    expected_failures={"maximum": "divides by n - 1", "invariance": "so", "efficiency": "wrongly"},
)
def test_everything(check):
    check()
""",
    )
    assert "1 failed, 4 passed, 1 skipped, 2 xfailed" in result.stdout, result.stdout
    assert "FAILED test_library.py::test_everything[efficiency]" in result.stdout
    assert 1000 < (tmp_path / "calls").stat().st_size <= 3000
