import math

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from scipy.special import logsumexp

from mlesim import InputError, Model, positive
from mlesim.compiler import Formula
from mlesim.compiler.codegen import elementary
from mlesim.compiler.special import (
    log1p_ratio,
    log_one_minus_exp,
    log_scaled_bessel,
    stirling_error,
)

EXAMPLES = {"x": np.array([0.5, 0.9, 0.2]), "a": np.array([0.7, 0.4, 0.9])}


def formula(function):
    return Formula(function, ["x"], ["a"], {}, EXAMPLES)


def expand(function, points, x=1.0):
    """The value, slope and curvature in `a` at each point."""
    traced = formula(function)
    assert traced.path.compiled, traced.path
    theta = np.array([points], dtype=float)
    bound = traced.bind({"x": np.full((1, 1), x)})
    value, score, hessian = bound.sums(theta, np.ones_like(theta), np.zeros(len(points), int))
    return value, score[0], hessian[0, 0]


def mp_stirling(a):
    return mp.loggamma(a) - (a - 0.5) * mp.log(a) + a - mp.log(2 * mp.pi) / 2


SIGNED = [-30.5, -2.25, -1e-3, 1e-9, 0.3, 1.7, 25.0]
POSITIVE = [1e-6, 0.3, 1.5, 9.99, 10.01, 250.0, 1e9]
CASES = {
    "exp": (np.exp, mp.exp, [*SIGNED, -700, 700]),
    "expm1": (np.expm1, mp.expm1, [*SIGNED, 50]),
    "log": (np.log, mp.log, [*POSITIVE, 1 + 1e-12]),
    "log1p": (np.log1p, mp.log1p, [-0.999, -1e-12, *POSITIVE]),
    "sqrt": (np.sqrt, mp.sqrt, POSITIVE),
    "power": (lambda a: a**a, lambda a: a**a, [0.01, 0.3, 20]),
    "whole power": (lambda a: a**-3, lambda a: a**-3, SIGNED),
    "sin": (np.sin, mp.sin, [*SIGNED, 1e5]),
    "cos": (np.cos, mp.cos, SIGNED),
    "tan": (np.tan, mp.tan, SIGNED),
    "tanh": (np.tanh, mp.tanh, [-2.25, 0.3, 1.7]),
    "sinh": (np.sinh, mp.sinh, [-30.5, 0.3, 1.7]),
    "arctan": (np.arctan, mp.atan, SIGNED),
    "arcsinh": (np.arcsinh, mp.asinh, SIGNED),
    "logaddexp": (lambda a: np.logaddexp(1, a), lambda a: mp.log(mp.e + mp.exp(a)), SIGNED),
    "log_expit": (special.log_expit, lambda a: -mp.log1p(mp.exp(-a)), SIGNED),
    "gammaln": (special.gammaln, lambda a: mp.log(abs(mp.gamma(a))), [*POSITIVE, -2.25]),
    "gamma": (special.gamma, mp.gamma, [-2.25, -0.5, 0.3, 20]),
    "betaln": (lambda a: special.betaln(a, 0.4), lambda a: mp.log(mp.beta(a, 0.4)), POSITIVE),
    "erf": (special.erf, mp.erf, [-2.25, 0.3, 1.7]),
    "log_ndtr": (special.log_ndtr, lambda a: mp.log(mp.ncdf(a)), [-30.5, -5.1, -4.9, 0.3, 6, 50]),
    "i0": (special.i0, lambda a: mp.besseli(0, a), [-2.25, 0.3, 250]),
    "gammaincc": (
        lambda a: special.gammaincc(2.5, a),
        lambda a: mp.gammainc(2.5, a, mp.inf, regularized=True),
        [0.3, 9.99],
    ),
    "huge angle": (np.sin, mp.sin, [2.0**20 - 1, 2.0**20 + 1, 1e15, 355]),
    "arcsin": (np.arcsin, mp.asin, [-0.999, 0.3]),
    "arccos": (np.arccos, mp.acos, [-0.999, 0.3]),
    "arctanh": (np.arctanh, mp.atanh, [-0.999, 0.3]),
    "arccosh": (np.arccosh, mp.acosh, [1.001, 1e9]),
    "arctan2": (lambda a: np.arctan2(a, 1 - a), lambda a: mp.atan2(a, 1 - a), SIGNED),
    "cbrt": (np.cbrt, lambda a: mp.sign(a) * mp.cbrt(abs(a)), SIGNED),
    "digamma": (special.digamma, mp.digamma, [*POSITIVE, -2.25]),
    "zeta": (lambda a: special.zeta(a, a / 3), lambda a: mp.zeta(a, a / 3), [1.01, 2.5, 25]),
    "i1": (special.i1, lambda a: mp.besseli(1, a), [-2.25, 0.3, 250]),
    "iv": (lambda a: special.iv(2.5, a), lambda a: mp.besseli(2.5, a), [0.3, 250]),
    "k0": (special.k0, lambda a: mp.besselk(0, a), [250]),
    "k1": (special.k1, lambda a: mp.besselk(1, a), [250]),
    "kv": (lambda a: special.kv(2.5, a), lambda a: mp.besselk(2.5, a), [0.3, 250]),
    "owens_t": (lambda a: special.owens_t(a, 1), lambda a: mp.ncdf(a) * mp.ncdf(-a) / 2, [0.3, 3]),
    "owens_t at 0": (lambda a: special.owens_t(0, a), lambda a: mp.atan(a) / (2 * mp.pi), [0.3, 3]),
    "stirling_error": (stirling_error, mp_stirling, POSITIVE),
    "log1p_ratio": (log1p_ratio, lambda a: mp.log1p(a) / a, [-0.9, -0.021, 1e-9, 0.019, 30]),
    "log_scaled_bessel": (
        log_scaled_bessel,
        lambda a: mp.log(mp.besseli(0, a)) - a,
        [0.3, 199, 201, 1e15],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_value_and_derivatives_match_mpmath(name):
    function, exact, points = CASES[name]
    ours = expand(lambda x, a: function(a), points)
    with mp.workdps(60):
        for order, tolerance in enumerate([1e-12, 1e-11, 1e-9]):
            expected = [float(mp.diff(exact, mp.mpf(point), order)) for point in points]
            np.testing.assert_allclose(ours[order], expected, rtol=tolerance)


@pytest.mark.parametrize("function", [np.exp, np.expm1, np.log, np.log1p, special.expit])
def test_special_values_are_numpys(function):
    points = [0.0, -1.0, -2.0, 5e-324, 1e-310, 709.7, 710.0, -800, 1.7e308, np.inf, -np.inf, np.nan]
    with np.errstate(all="ignore"):
        expected = function(np.array(points))
    np.testing.assert_allclose(expand(lambda x, a: function(a), points)[0], expected, rtol=1e-15)


@given(st.floats(-700, 700))
def test_exp_and_log_are_good_to_the_last_digits(point):
    assert expand(lambda x, a: np.exp(a), [point])[0][0] == pytest.approx(
        math.exp(point), rel=5e-16, abs=0
    )
    size = math.exp(point)
    assert expand(lambda x, a: np.log(a), [size])[0][0] == pytest.approx(
        math.log(size), rel=5e-16, abs=0
    )


#: Each with its exact value, and how many times it magnifies a rounding of its argument.
IN_PLAIN_ARITHMETIC = {
    special.erf: (mp.erf, lambda x: 1),
    special.erfc: (mp.erfc, lambda x: 1 + x * x),
    special.erfcx: (lambda x: mp.erfc(x) * mp.exp(x * x), lambda x: 1 + min(x, 0) ** 2),
    special.ndtr: (mp.ncdf, lambda x: 1 + min(x, 0) ** 2),
    special.log_ndtr: (
        lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)),
        lambda x: 1 + max(x, 0) ** 2,
    ),
    special.i0e: (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), lambda x: 1),
    special.i1e: (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), lambda x: 1),
    np.arcsinh: (mp.asinh, lambda x: 1),
    np.arctan: (mp.atan, lambda x: 1),
    np.arctanh: (lambda x: mp.atanh(x) if abs(x) < 1 else mp.nan, lambda x: 1),
}


@pytest.mark.parametrize("function", IN_PLAIN_ARITHMETIC, ids=lambda function: function.__name__)
def test_special_functions_are_good_to_the_last_digits(function):
    exact, magnification = IN_PLAIN_ARITHMETIC[function]
    sizes = np.r_[np.geomspace(1e-12, 25, 40), np.linspace(0.01, 14, 80)]
    points = np.r_[sizes, -sizes]
    with mp.workdps(40):
        expected = np.array([float(exact(mp.mpf(point))) for point in points])
    errors = np.abs(expand(lambda x, a: function(a), points)[0] / expected - 1)
    assert np.nanmax(errors / list(map(magnification, points))) < 2e-15
    ends = np.array([0, 1, 1e-300, 1e5, 1e20, 1e160, 1e300, np.inf, np.nan])
    with np.errstate(all="ignore"):
        for points in (ends, -ends):
            ours = expand(lambda x, a: function(a), points)[0]
            np.testing.assert_allclose(ours, function(points), rtol=1e-14)


@pytest.mark.parametrize(
    ("function", "exact"),
    [
        (lambda x, a: np.log(np.cosh(a)), lambda a: mp.log(mp.cosh(a))),
        (lambda x, a: log_one_minus_exp(-a), lambda a: mp.log(1 - mp.exp(-a))),
    ],
)
def test_a_logarithm_keeps_its_digits_at_both_ends(function, exact):
    points = np.geomspace(1e-30, 30, 40)
    with mp.workdps(100):
        for order, ours in enumerate(expand(function, points)[:2]):
            expected = [float(mp.diff(exact, mp.mpf(point), order)) for point in points]
            np.testing.assert_allclose(ours, expected, rtol=2e-15)


def test_the_sine_needs_no_fused_multiply_add(monkeypatch):
    monkeypatch.setattr(elementary, "fma", lambda a, b, c: a * b + c)
    points = [355.0, 1e5, 1e6, 1e9, 1e300]
    ours = expand(lambda x, a: np.sin(a) * x, points)[0]
    np.testing.assert_allclose(ours, list(map(math.sin, points)), rtol=1e-14)


def test_a_remainder_is_numpys():
    points = [0.5, 1.0, -1.5, 3.0, 0.25, 1e17, -1e-20]
    for function in (lambda x, a: a % 0.1, lambda x, a: a // 0.1, lambda x, a: a % -0.3):
        assert expand(function, points)[0].tolist() == function(1, np.array(points)).tolist()


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda x, a: np.sqrt(x / a) + a * a, 0, [4, 4, 2]),
        (lambda x, a: np.logaddexp(np.log(a * x), a * a), 0, [4, 4, 2]),
        (lambda x, a: np.logaddexp(np.logaddexp(np.log(a * x), -1 / x), a * a), 0, [4, 4, 2]),
        (lambda x, a: a * a + 1 / (3 + np.exp(a * x)), 1000, [4, 4, 2]),
        (lambda x, a: a * a + 1 / (3 + np.exp(a * x)), 354, [4, 4, 2]),
        (lambda x, a: a * a + np.exp(-np.exp(a * x)), 354, [4, 4, 2]),
    ],
)
def test_zero_times_infinity_spoils_no_derivative(function, x, expected):
    assert np.ravel(expand(function, [2.0], x=x)) == pytest.approx(expected)


def test_a_slope_lost_at_a_pole_is_not_taken_for_zero():
    # The true slope is 1.
    slope = expand(lambda x, a: np.logaddexp(np.log(a), 0), [0.0])[1][0]
    assert np.isnan(slope) or slope == pytest.approx(1)


def test_powers_of_zero_and_of_negative_numbers():
    assert expand(lambda x, a: x**a, [2, 3, -1], x=-2.0)[0] == pytest.approx([4, -8, -0.5])
    assert np.isnan(expand(lambda x, a: x**a, [0.5], x=-2.0)[0])
    assert expand(lambda x, a: x**a, [2, 0, -1], x=0.0)[0].tolist() == [0, 1, np.inf]


def test_xlogy_keeps_its_slope_where_the_multiplier_is_zero():
    assert expand(lambda x, a: special.xlogy(a - 1, x), [1.0], x=3.0)[1] == pytest.approx(
        math.log(3)
    )


def test_xlogy_of_zero_is_zero_beside_an_overflow():
    assert (
        expand(lambda x, a: special.xlogy(x, np.exp(a)) + special.xlogy(x, a * a), [1e200], x=0.0)[
            0
        ]
        == 0
    )


def test_logaddexp_has_a_hessian_far_out():
    assert [part[0] for part in expand(lambda x, a: np.logaddexp(0, a), [800])] == [800, 1, 0]


def test_a_square_is_never_expanded():
    value, slope, _ = expand(lambda x, a: (0.1 * (x - a)) ** 2, [1e12], x=1e12 + 3)
    assert (value[0], slope[0]) == pytest.approx((0.09, -0.06), rel=1e-14)


@pytest.mark.parametrize("n", [1, 7, 8, 9, 100])
def test_sums_take_each_observation_once(n):
    x = np.random.default_rng(n).exponential(size=(3, n))
    rows, theta = np.array([2, 0, 2]), np.array([[1.0, 2.0, 3.0]])
    bound = formula(lambda x, a: a * np.log(x) - a * a * x).bind({"x": x})
    terms = theta.T * np.log(x[rows]) - theta.T**2 * x[rows]
    np.testing.assert_allclose(bound.value(theta, rows), terms.sum(axis=1), rtol=1e-13)
    np.testing.assert_allclose(bound.terms(theta, theta, rows).value, terms, rtol=1e-13)


def test_a_row_out_of_range_never_reaches_the_machine_code():
    bound = formula(lambda x, a: a * x).bind({"x": np.ones((2, 4))})
    for row in (2, -1):
        with pytest.raises(IndexError):
            bound.value(np.ones((1, 1)), np.array([row]))


def branching(x, a):
    return np.log(a) - a * x if a > 0 else -np.inf


def misleading(x, a):
    return np.log(a) - a * x if isinstance(x, np.ndarray) else a * x


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (branching, "`if`"),
        (lambda x, a: math.log(a) - a * x, "float"),
        (lambda x, a: math.log(a) + math.log(math.exp(-a * x)), "float"),
        (lambda x, a: stats.expon.logpdf(np.float64(x), scale=1 / a), ""),
        (misleading, "other values"),
    ],
)
def test_what_cannot_be_traced_gets_finite_differences(function, reason):
    untraced = formula(function)
    assert not untraced.path.compiled
    assert reason in untraced.path.reason
    x, rate = np.array([[0.5, 1.5, 4.0], [1.0, 1.0, 2.0]]), np.array([[0.5, 2.0]])
    value, score, hessian = untraced.bind({"x": x}).sums(rate, rate, np.arange(2))
    np.testing.assert_allclose(value, 3 * np.log(rate[0]) - rate[0] * x.sum(axis=1))
    np.testing.assert_allclose(score[0], 3 - rate[0] * x.sum(axis=1), atol=1e-7)
    np.testing.assert_allclose(hessian[0, 0], -3, rtol=1e-6)


def test_ordinary_numpy_habits_are_traced():
    def density(x, a):
        total = np.log(a) + np.zeros_like(x)
        total -= a * np.asarray(x)
        return np.where((x > 0) & ~(a <= 0), total, -np.inf)

    assert expand(density, [2.0], x=3.0)[1] == pytest.approx(0.5 - 3)
    assert not formula(density).nonsmooth
    assert formula(lambda x, a: -abs(x - a)).nonsmooth


def mixture(x, a):
    return special.logsumexp([np.log(a) - x, -a * x], axis=0)


@pytest.mark.parametrize(
    "function",
    [
        mixture,
        lambda x, a: logsumexp(np.stack([-x, -a * x], axis=-1), axis=-1, b=[a, 1]),
        lambda x, a: special.polygamma(0, a * x) + special.polygamma(2, a + x),
        lambda x, a: np.log(special.comb(a + 5, x) / special.factorial(x)),
    ],
)
def test_scipys_python_functions_are_traced(function):
    value, slope, _ = expand(lambda x, a: function(x, a), [1.5], x=3.0)
    up, middle, down = (function(np.array([3.0]), 1.5 + h) for h in (1e-5, 0, -1e-5))
    assert value == pytest.approx(middle, rel=1e-13)
    assert slope == pytest.approx((up - down) / 2e-5, rel=1e-8)


def test_a_model_with_logsumexp_is_compiled():
    assert Model(mixture, params={"a": positive}, support=positive).path.compiled


def test_a_summed_density_is_refused():
    with pytest.raises(InputError, match="one value for each observation"):
        formula(lambda x, a: np.sum(np.log(a) - a * x))
