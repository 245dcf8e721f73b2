"""mlesim's own fitter, under the checks that it offers to others."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlesim.distributions import FAMILIES
from mlesim.strategies import datasets
from mlesim.testing import (
    assert_equivariant,
    assert_invariant,
    assert_maximum,
    assert_order_invariant,
    parametrize_with_checks,
)

MODELS = FAMILIES | {"binomial": FAMILIES["binomial"].fix(trials=10)}
WALL = {"normality": "The estimate is an extreme of the sample."}


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=10)
@given(st.data())
def test_on_any_data(name, data):
    model = MODELS[name]
    sample = data.draw(datasets(model))
    assert_maximum(model, sample)
    assert_invariant(model, sample)
    assert_order_invariant(model, sample)
    if model.symmetry.scalable:
        assert_equivariant(model, sample)


def suite_of(name):
    expected = WALL if name in ("uniform", "pareto") else None

    @parametrize_with_checks(MODELS[name], expected_failures=expected, max_fits=8000)
    def test(check):
        check()

    return test


globals().update({f"test_{name}": suite_of(name) for name in MODELS})
