"""Densities as books print them, far along the ridges to their limiting families."""

from types import SimpleNamespace

import mpmath as mp
import numpy as np
import pytest
from scipy import special

from mlesim.compiler import Formula

NUMPY = SimpleNamespace(
    **{name: getattr(np, name) for name in ("log", "log1p", "exp", "sqrt", "cosh", "logaddexp")},
    **{
        name: getattr(special, name)
        for name in ("gamma", "gammaln", "beta", "betaln", "erf", "erfc", "ndtr", "i0")
    },
)
EXACT = SimpleNamespace(
    **{
        name: getattr(mp, name)
        for name in ("log", "log1p", "exp", "sqrt", "cosh", "gamma", "beta", "erf", "erfc")
    },
    logaddexp=lambda a, b: mp.log(mp.exp(a) + mp.exp(b)),
    gammaln=mp.loggamma,
    betaln=lambda a, b: mp.log(mp.beta(a, b)),
    ndtr=mp.ncdf,
    i0=lambda x: mp.besseli(0, x),
)


def negative_binomial(f, x, m, k):
    ways = f.gammaln(x + k) - f.gammaln(x + 1) + x * f.log(m / (k + m)) - f.gammaln(k)
    return ways + k * f.log(k / (k + m))


def negative_binomial_in_logs(f, x, m, k):
    ways = f.gammaln(x + k) - f.gammaln(k) - f.gammaln(x + 1)
    return ways + k * f.log(k) + x * f.log(m) - (x + k) * f.log(k + m)


def negative_binomial_mass(f, x, m, k):
    p = k / (k + m)
    return f.gamma(x + k) / (f.gamma(k) * f.gamma(x + 1)) * p**k * (1 - p) ** x


def negative_binomial_by_dispersion(f, x, m, a):
    ways = f.gammaln(x + 1 / a) - f.gammaln(1 / a) - f.gammaln(x + 1)
    return ways - (x + 1 / a) * f.log(1 + a * m) + x * f.log(a * m)


def beta_binomial(f, x, a, b):
    above = f.gammaln(x + a) + f.gammaln(12 - x + b) + f.gammaln(a + b)
    return above - f.gammaln(12 + a + b) - f.gammaln(a) - f.gammaln(b)


def student(f, x, v, s):
    normaliser = f.gammaln((v + 1) / 2) - f.gammaln(v / 2) - f.log(f.sqrt(v * np.pi) * s)
    return normaliser - (v + 1) / 2 * f.log(1 + (x / s) ** 2 / v)


def exponentiated_weibull(f, x, a, c, s):
    t = (x / s) ** c
    return f.log(a * c / s * (x / s) ** (c - 1) * f.exp(-t) * (1 - f.exp(-t)) ** (a - 1))


def ex_gaussian(f, x, m, s, r):
    tail = f.erfc((m + r * s**2 - x) / (f.sqrt(2) * s))
    return f.log(r / 2 * f.exp(r / 2 * (2 * m + r * s**2 - 2 * x)) * tail)


def prentice(f, x, q, s):
    k, w = 1 / q**2, f.log(x) / s
    return f.log(q / s) + k * f.log(k) + k * (q * w - f.exp(q * w)) - f.gammaln(k)


def normal(f, x, m, s):
    return f.exp(-(((x - m) / s) ** 2) / 2) / s


COUNTS, TIMES, LINE = [0, 1, 7], [0.3, 1.1, 4.0], [-2.0, 0.4, 3.0]
POISSON_LIMIT = [(3, 2), (3, 1e6), (3, 1e15), (3, 1e100), (1e6, 1e-12)]
#: The log-density, the observations and the thetas.
DENSITIES = {
    "negative binomial": (negative_binomial, COUNTS, POISSON_LIMIT),
    "negative binomial in logs": (negative_binomial_in_logs, COUNTS, POISSON_LIMIT),
    "negative binomial by dispersion": (negative_binomial_by_dispersion, COUNTS, [(3, 1e-15)]),
    "zero-inflated negative binomial": (
        lambda f, x, w, m, k: f.log(w * (x == 0) + (1 - w) * negative_binomial_mass(f, x, m, k)),
        COUNTS,
        [(0.3, 3, 2), (0.3, 3, 1e15), (0.3, 2000, 1e12)],
    ),
    "beta-binomial": (beta_binomial, COUNTS, [(2, 3), (2e14, 3e14), (1e-12, 2e-12), (2, 1e12)]),
    "beta-binomial by its mean": (
        lambda f, x, m, k: f.log(
            f.beta(x + m * k, 12 - x + (1 - m) * k) / f.beta(m * k, (1 - m) * k)
        ),
        COUNTS,
        [(0.3, 5), (0.3, 1e15)],
    ),
    "Kumaraswamy": (
        lambda f, x, a, b: f.log(a * b) + (a - 1) * f.log(x) + (b - 1) * f.log(1 - x**a),
        [1e-30, 0.4, 1 - 2**-53],
        [(0.2, 0.1), (1e-12, 0.1), (30, 1e12)],
    ),
    "Burr": (
        lambda f, x, c, k, s: (
            f.log(c * k / s) + (c - 1) * f.log(x / s) - (k + 1) * f.log(1 + (x / s) ** c)
        ),
        TIMES,
        [(2, 3, 1), (2, 1e14, 1e7), (1e6, 1e-6, 0.29), (1e12, 1e-12, 0.29)],
    ),
    "Dagum": (
        lambda f, x, a, b, p: f.log(a * p / x * (x / b) ** (a * p) / ((x / b) ** a + 1) ** (p + 1)),
        TIMES,
        [(3, 1, 0.7), (2, 1e-7, 1e14), (1e12, 4.1, 1e-12)],
    ),
    "Lomax": (
        lambda f, x, a, s: f.log(a * s**a / (x + s) ** (a + 1)),
        TIMES,
        [(2, 3), (1e15, 2e15)],
    ),
    "Lomax by its scale": (
        lambda f, x, a, s: f.log(a / s * (1 + x / s) ** -(a + 1)),
        TIMES,
        [(1e15, 2e15)],
    ),
    "generalized gamma": (
        lambda f, x, a, d, p: f.log(
            p / a**d * x ** (d - 1) * f.exp(-((x / a) ** p)) / f.gamma(d / p)
        ),
        TIMES,
        [(2, 3, 1.5), (4.1, 2, 1e12), (1e-46, 10, 0.05)],
    ),
    "generalized gamma near the lognormal": (prentice, TIMES, [(0.5, 2), (1e-6, 2)]),
    "Student's t": (student, LINE, [(3, 2), (1e15, 2), (1e-12, 2)]),
    "exponentiated Weibull": (
        exponentiated_weibull,
        TIMES,
        [(2, 1.5, 1), (1e12, 0.5, 1e-3), (1e-2, 200, 4.1)],
    ),
    "ex-Gaussian": (
        ex_gaussian,
        LINE,
        [(0, 1, 1), (0.1, 1, 100), (0.1, 1, 1e12), (-2.1, 1e-12, 1)],
    ),
    "ex-Gaussian by its mean delay": (
        lambda f, x, m, s, t: (
            (m - x) / t + s**2 / (2 * t**2) + f.log(f.ndtr((x - m) / s - s / t) / t)
        ),
        LINE,
        [(0.1, 1, 1), (0.1, 2, 1e-12)],
    ),
    "skew-normal": (
        lambda f, x, s, a: f.log(2 * normal(f, x, 0, s) * f.ndtr(a * x / s)),
        LINE,
        [(1, 2), (1, 1e3), (1, 1e12)],
    ),
    "skew-normal by erf": (
        lambda f, x, s, a: f.log(normal(f, x, 0, s)) + f.log(1 + f.erf(a * x / s / 2**0.5)),
        LINE,
        [(1, 10)],
    ),
    "Gompertz": (
        lambda f, x, a, b: f.log(a) + b * x - a / b * (f.exp(b * x) - 1),
        TIMES,
        [(1, 0.5), (1, 1e-15)],
    ),
    "normal mixture": (
        lambda f, x, w, m, s: f.log(w * normal(f, x, m, s) + (1 - w) * normal(f, x, 1, 0.01)),
        LINE,
        [(0.3, 0.1, 1), (0.3, 0.1, 1e-3), (1e-12, 0.1, 1)],
    ),
    "Bessel": (lambda f, x, k: k * x - f.log(f.i0(k)), [0.5], [(2,), (1e12,)]),
    "hyperbolic secant": (
        lambda f, x, a, s: -a * f.log(f.cosh(x / s)),
        LINE,
        [(1, 1e-9), (1e16, 1e8)],
    ),
    "softplus": (lambda f, x, a: f.log1p(f.exp(a * x)), LINE, [(1e6,)]),
    "ratio of gammas": (lambda f, x, k: f.gamma(x + k) / f.gamma(k) / k**x, COUNTS, [(1e15,)]),
}


def bound_to(density, xs, size, positive=True):
    names = [f"p{j}" for j in range(size)]
    examples = {"x": np.array(xs, dtype=float)} | {k: np.full(len(xs), 0.6) for k in names}
    known = [*names, "x"] if min(xs) > 0 else names
    formula = Formula(
        lambda x, **theta: density(NUMPY, x, *theta.values()),
        *(["x"], names, {}, examples, known if positive else ()),
    )
    assert formula.path.compiled, formula.path
    return formula.bind({"x": np.array([xs], dtype=float)})


def exact_expansion(density, x, theta):
    """The value, and derivatives with each parameter in units of itself."""
    size, step = len(theta), mp.mpf(10) ** -40

    def at(*moves):
        moved = [mp.mpf(t) * (1 + step * shift) for t, shift in zip(theta, sum(moves), strict=True)]
        return density(EXACT, mp.mpf(x), *moved)

    axes = np.eye(size, dtype=int).astype(object)
    score = [(at(a) - at(-a)) / (2 * step) for a in axes]
    hessian = [
        [(at(a, b) - at(a, -b) - at(-a, b) + at(-a, -b)) / (2 * step) ** 2 for b in axes]
        for a in axes
    ]
    return [np.array(part, dtype=float) for part in (at(0 * axes[0]), score, hessian)]


@pytest.mark.parametrize("name", DENSITIES)
def test_a_printed_density_keeps_its_digits(name):
    density, xs, thetas = DENSITIES[name]
    bound, row = bound_to(density, xs, len(thetas[0])), np.zeros(1, int)
    for theta in thetas:
        point = np.array(theta, dtype=float)[:, None]
        with mp.workdps(360 if "Weibull" in name else 220):
            exact = [
                sum(parts)
                for parts in zip(*(exact_expansion(density, x, theta) for x in xs), strict=True)
            ]
        for ours, theirs in zip(bound.sums(point, point, row), exact, strict=True):
            np.testing.assert_allclose(ours[..., 0], theirs, rtol=1e-9, atol=1e-9, err_msg=theta)
        error = abs(bound.value(point, row)[0] - exact[0])
        assert error <= bound.rounding(point, row)[0] < 1e-6 * (1 + abs(exact[0])), theta


@pytest.mark.parametrize(
    "density",
    [
        lambda f, x, a: f.log((x - a) * f.exp(-x)),
        lambda f, x, a: f.log((x - a) ** a * (x - a) ** -a),
        lambda f, x, a: f.log(1 - (a / x) ** 2.5),
        lambda f, x, a: f.log(f.exp(x) - f.exp(a)),
        lambda f, x, a: a + 0 * f.log(x - a),
        lambda f, x, a: a * f.log(x - a) - a * f.log(x - a),
        lambda f, x, a: a * f.log(x - a) - a * f.log(1 + x - a),
        lambda f, x, a: f.log(f.gamma(x - a + 1) / f.gamma(x + a)),
    ],
)
def test_outside_the_support_stays_impossible(density):
    point = np.array([[2.5]])
    assert np.isnan(bound_to(density, [1.0], 1, positive=False).value(point, np.zeros(1, int)))


def test_a_mixture_has_its_slope_at_a_weight_of_zero():
    bound = bound_to(lambda f, x, w: f.log(w * f.exp(-x) + (1 - w) * f.exp(-2 * x)), [3.0], 1)
    _, score, hessian = bound.sums(np.zeros((1, 1)), np.ones((1, 1)), np.zeros(1, int))
    assert (score.item(), hessian.item()) == pytest.approx((np.expm1(3), -(np.expm1(3) ** 2)))


def test_a_density_compiles_though_numpy_underflows_at_the_examples():
    bound = bound_to(lambda f, x, s: f.log(normal(f, x, 1000, s)), [0.0], 1)
    assert bound.value(np.ones((1, 1)), np.zeros(1, int)) == -500_000
