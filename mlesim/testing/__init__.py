"""Checks of an estimator for a test suite."""

from mlesim.testing.assertions import (
    assert_equivariant,
    assert_invariant,
    assert_maximum,
    assert_order_invariant,
    assert_properties,
)
from mlesim.testing.failures import Inconclusive, Violated
from mlesim.testing.suite import parametrize_with_checks

__all__ = [
    "Inconclusive",
    "Violated",
    "assert_equivariant",
    "assert_invariant",
    "assert_maximum",
    "assert_order_invariant",
    "assert_properties",
    "parametrize_with_checks",
]
