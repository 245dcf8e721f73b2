"""Does the pytest suite flake on a correct estimator, miss a planted bug, or take long?

python benchmarks/suite.py [--runs 200]
"""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

OUTSIDE = Path(__file__).resolve().parents[1] / "tests" / "testing" / "outside"
SLOW_SUITE = """
import time
import library
from hypothesis import given
from mlesim.strategies import datasets
from mlesim.testing import assert_maximum, parametrize_with_checks

def fit(x):
    until = time.process_time() + 0.004
    result = library.fit(x)
    while time.process_time() < until:
        pass
    return result

@given(datasets("gamma"))
def test_on_any_data(x):
    assert_maximum("gamma", x, estimator=fit)

@parametrize_with_checks("gamma", estimator=fit, workers=1)
def test_everything(check):
    check()
"""


def passes(source: str, seed: int = 0, bug: str = "") -> bool:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "library.py").write_text((OUTSIDE / "library.py").read_text())
        Path(folder, "test_library.py").write_text(source)
        command = [sys.executable, "-m", "pytest", "-q", f"--hypothesis-seed={seed}"]
        variables = os.environ | {"MLESIM_SEED": str(seed), "BUG": bug}
        result = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    if result.returncode and not bug:
        print(f"Seed {seed}:\n{result.stdout}", flush=True)
    return result.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    began = time.perf_counter()
    verdict = "passed" if passes(SLOW_SUITE) else "FAILED"
    print(
        f"At 4 ms a call, on one core: {verdict} in {time.perf_counter() - began:.0f} s", flush=True
    )
    source = (OUTSIDE / "test_library.py").read_text()
    with ThreadPoolExecutor(options.workers) as pool:
        results = list(pool.map(lambda seed: passes(source, seed), range(1, options.runs + 1)))
        bugs = runpy.run_path(str(OUTSIDE / "library.py"))["BUGS"]
        missed = sum(pool.map(lambda bug: passes(source, bug=bug), bugs))
    print(f"{missed} of {len(bugs)} planted bugs passed.")
    print(f"{results.count(False)} of {len(results)} runs with different seeds failed.")


if __name__ == "__main__":
    main()
