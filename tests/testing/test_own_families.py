"""mlesim's own fitter, under the checks that it offers to others."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlesim import truncated, zero_inflated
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
EXACT = ["model", "maximum", "invariance"]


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
    """At four far-flung thetas. benchmarks/own_families.py adds the limits, and more thetas."""

    @parametrize_with_checks(MODELS[name], properties=EXACT, max_fits=4 * 48, workers=1)
    def test(check):
        check()

    return test


globals().update({f"test_{name}": suite_of(name) for name in MODELS})


@parametrize_with_checks(
    "uniform",
    expected_failures={"normality": "The estimate is an extreme of the sample."},
    max_fits=2000,
    workers=1,
)
def test_a_whole_sweep_where_the_support_moves(check):
    check()


@parametrize_with_checks(
    zero_inflated(truncated("negative_binomial", low=1, high=30)),
    theta=st.sampled_from(
        [{"mean": 4, "size": 2, "zero": 0.3}, {"mean": 1e-5, "size": 1e-6, "zero": 0.3}]
    ),
    properties=["model"],
)
def test_thetas_at_which_alone_the_information_is_singular_are_passed_over(check):
    check()
