"""Only a default deadline is lifted, and only from tests that fit."""

import time

from hypothesis import given, settings
from hypothesis import strategies as st

from mlesim import strategies
from mlesim.strategies import thetas as drawn
from mlesim.testing import assert_maximum


@settings(max_examples=2)
@given(strategies.datasets("exponential"))
def test_on_any_data(x):
    assert_maximum("exponential", x, estimator=lambda x: time.sleep(0.3) or 1 / x.mean())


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
