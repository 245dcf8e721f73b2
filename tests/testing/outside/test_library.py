"""The suite of that library's author. `test_outside_suite.py` runs it in a process of its own."""

import os

import library
from hypothesis import given

from mlesim.strategies import datasets
from mlesim.testing import assert_maximum, parametrize_with_checks


def fit(x):
    return library.fit(x, os.environ.get("BUG"))


@given(datasets("gamma"))
def test_on_any_data(x):
    assert_maximum("gamma", x, estimator=fit)


@parametrize_with_checks(
    "gamma", estimator=fit, max_fits=int(os.environ.get("MAX_FITS", 20_000)), workers=1
)
def test_everything(check):
    check()
