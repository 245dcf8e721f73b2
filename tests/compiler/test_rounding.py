import math

import mpmath as mp
import numpy as np
import pytest
from scipy import special

from mlesim.compiler import Formula
from mlesim.distributions.families import FAMILIES

EXAMPLES = {"x": np.array([0.5, 0.9, 0.2]), "a": np.array([0.7, 0.4, 0.9])}
FIRST = np.zeros(1, int)


def value_and_bound(function, x, a):
    bound = Formula(function, ["x"], ["a"], {}, EXAMPLES).bind({"x": np.array([x], dtype=float)})
    theta = [np.array([a], dtype=float)]
    return bound.value(theta, FIRST)[0], bound.rounding(theta, FIRST)[0]


@pytest.mark.parametrize("a", [1.5, 1e3, 1e6])
def test_the_bound_covers_the_error_and_is_near_it(a):
    x = np.linspace(0.1, 3, 7)
    value, bound = value_and_bound(lambda x, a: np.sqrt(a * a + x) * a - a * a, x, a)
    with mp.workdps(50):
        exact = mp.fsum(mp.sqrt(mp.mpf(a) ** 2 + point) * a - mp.mpf(a) ** 2 for point in x)
        assert abs(value - exact) <= bound < 2e-15 * len(x) * (a * a + 3)


@pytest.mark.parametrize(
    ("function", "a"),
    [
        (lambda x, a: np.log(np.sqrt(a * a + x) - a), 1e9),
        (lambda x, a: np.log(np.sqrt(a * a + x) - a), 5e7),
        (lambda x, a: np.log(special.gammaincc(2, a * x)), 725),
        (lambda x, a: np.log(np.sin(a * a * x)), 1e-160),
        (lambda x, a: 1 / np.log(a * a + x), 1e200),
    ],
)
def test_an_artefact_is_no_evidence(function, a):
    assert value_and_bound(function, [1.0], a)[1] > 1e-3


@pytest.mark.parametrize(("a", "trusted"), [(1e149, True), (1e151, False)])
def test_a_step_near_overflow_has_no_bound(a, trusted):
    assert np.isfinite(value_and_bound(lambda x, a: np.log(a * a + x), [2.0], a)[1]) == trusted


def test_a_subnormal_density_has_no_bound():
    value, bound = value_and_bound(lambda x, a: np.log(np.sin(a * a * x)), [1.0], 1e-160)
    assert np.isfinite(value)
    assert bound == np.inf


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a: np.where(x > 0, x / a, np.log(np.sqrt(a**8 + x) - a**4)),
        lambda x, a: x + 1 / (2 + np.exp(a * x)),
        lambda x, a: x + np.exp(-np.exp(a * x)),
        lambda x, a: np.logaddexp(x, np.log(special.gammaincc(2, a * x))),
        lambda x, a: np.logaddexp(x, np.log(a * (x == 0))),
        lambda x, a: np.sqrt((x - 1) / a),
    ],
)
@pytest.mark.parametrize("a", [700, 725, 1000])
def test_a_fault_that_does_not_matter_is_not_counted(function, a):
    assert value_and_bound(function, [1.0], a)[1] < 1e-14


def test_a_parameter_may_have_a_value_for_each_observation():
    def function(x, a):
        return np.sqrt(a * a + x) - a

    each = [value_and_bound(function, [1.0], a)[1] for a in (1e3, 1e6)]
    assert value_and_bound(function, [1.0, 1.0], [1e3, 1e6])[1] == pytest.approx(sum(each))


@pytest.mark.parametrize(
    ("name", "theta"),
    [
        ("normal", [1e12, 1e-2]),
        ("gamma", [1e8, 1e-100]),
        ("gamma", [0.005, 1]),
        ("beta", [1e7, 1e8]),
        ("negative_binomial", [30, 1e15]),
        ("student_t", [1e15, 0, 1e200]),
        ("weibull", [1e3, 1e5]),
        ("gev", [0, 1, 1e-12]),
        ("von_mises", [1, 1e12]),
    ],
)
def test_families_keep_their_digits_in_large_samples(name, theta):
    model, theta = FAMILIES[name].prepared(), np.array(theta, dtype=float)
    samples = model.draw(np.random.default_rng(0), theta, 1, 100_000)
    formula = model.formula(model.logpdf, {"x": samples.values[0, :5]})
    bound = formula.bind({"x": samples.values})
    assert bound.rounding(theta[:, None], FIRST)[0] < 1e-5


def test_an_untraced_formula_has_no_bound():
    formula = Formula(lambda x, a: math.log(a) - a * x, ["x"], ["a"], {}, EXAMPLES)
    assert formula.bind({"x": np.ones((1, 2))}).rounding(np.ones((1, 1)), FIRST) is None
