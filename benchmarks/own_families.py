"""mlesim's own fitter, under the whole sweep that it offers to others. It takes minutes.

pytest benchmarks/own_families.py
"""

from mlesim.distributions import FAMILIES
from mlesim.testing import parametrize_with_checks

MODELS = FAMILIES | {"binomial": FAMILIES["binomial"].fix(trials=10)}
NOT_NORMAL = {"normality": "The estimate is an extreme of the sample."}


def suite_of(name):
    expected = NOT_NORMAL if name in ("uniform", "pareto") else None

    @parametrize_with_checks(MODELS[name], expected_failures=expected, max_fits=8000)
    def test(check):
        check()

    return test


globals().update({f"test_{name}": suite_of(name) for name in MODELS})
