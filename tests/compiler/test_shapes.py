import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

import mlesim
from mlesim.compiler import Formula


def student_tail(df, t):
    return mp.betainc(df / 2, 0.5, 0, df / (df + t * t), regularized=True) / 2


CASES = {
    "gammainc": (
        special.gammainc,
        lambda a, x: mp.gammainc(a, 0, x, regularized=True),
        [(0.01, 1e-8), (2.5, 1), (400, 300)],
    ),
    "gammaincc": (
        special.gammaincc,
        lambda a, x: mp.gammainc(a, x, mp.inf, regularized=True),
        [(0.01, 0.5), (2.5, 300), (400.5, 410)],
    ),
    "betainc": (
        special.betainc,
        lambda a, b, x: mp.betainc(a, b, 0, x, regularized=True),
        [(0.1, 0.2, 0.3), (2.5, 40, 1e-5), (300, 200, 0.58)],
    ),
    "stdtr": (special.stdtr, student_tail, [(0.5, -30), (4.5, -1), (1e4, -2)]),
    "iv": (special.iv, mp.besseli, [(0.3, 0.01), (-0.5, 2), (40, 900)]),
    "kv": (special.kv, mp.besselk, [(0.01, 0.01), (-2.3, 2), (40.5, 900)]),
}


@pytest.mark.parametrize("name", CASES)
def test_derivatives_in_the_shapes_match_mpmath(name):
    function, exact, points = CASES[name]
    names, theta = list("abc"[: len(points[0])]), np.array(points, dtype=float).T
    examples = dict.fromkeys(["x", *names], np.array([0.5]))
    formula = Formula(lambda x, **t: np.log(function(*t.values())), ["x"], names, {}, examples)
    assert formula.path.compiled, formula.path
    bound = formula.bind({"x": np.ones((1, 1))})
    _, score, hessian = bound.sums(theta, theta, np.zeros(len(points), int))
    axes = np.eye(len(names), dtype=int)
    for k, point in enumerate(points):

        def derivative(orders, point=point):
            found = mp.diff(lambda *t: mp.log(exact(*t)), point, tuple(map(int, orders)))
            return float(found) * np.prod(np.array(point) ** orders)

        np.testing.assert_allclose(score[:, k], list(map(derivative, axes)), rtol=1e-9, atol=1e-9)
        expected = [[derivative(a + b) for b in axes] for a in axes]
        np.testing.assert_allclose(hessian[..., k], expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "twin", "theta"),
    [
        ("gamma", lambda shape, scale: stats.gamma(shape, scale=scale), [2.5, 0.2]),
        ("beta", stats.beta, [2, 3]),
        ("student_t", stats.t, [4, 0.3, 0.5]),
    ],
)
def test_censored_families_compile(name, twin, theta):
    x = twin(*theta).rvs(60, random_state=0)
    limits = np.resize([0.5, 0.5, 0.5, 0.7, 0.4], 60)
    time, event = np.minimum(x, limits), x < limits
    fit = mlesim.fit(mlesim.censored(name), {"time": time, "event": event})
    assert fit.path.compiled
    law = twin(*fit.params.values())
    assert fit.loglik == pytest.approx(np.where(event, law.logpdf(time), law.logsf(time)).sum())
