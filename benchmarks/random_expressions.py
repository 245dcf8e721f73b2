"""Compare compiled random expressions with NumPy's values and mpmath's derivatives, at length.

    python benchmarks/random_expressions.py [EXPRESSIONS [SEED]]

It prints each disagreement and the number of comparisons, and exits with 1 if any disagreed.
"""

import runpy
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from hypothesis import given, seed, settings

TEST = Path(__file__).parents[1] / "tests" / "compiler" / "test_random_expressions.py"


def main(expressions: int = 1000, first_seed: int = 0) -> bool:
    test, counts = runpy.run_path(str(TEST)), Counter[str]()

    @seed(first_seed)
    @settings(test["SETTINGS"], max_examples=expressions)
    @given(test["CASES"])
    def run(case: tuple[Any, int]) -> None:
        counts["expressions"] += 1
        try:
            counts.update(test["check"](*case))
        except AssertionError as error:
            counts["disagreements"] += 1
            print(case, " ".join(str(error).split()), sep="\n    ", flush=True)

    run()
    print(dict(counts))
    return counts["disagreements"] > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
