"""Random expressions of the traced operations, against NumPy's values and mpmath's derivatives.

benchmarks/random_expressions.py runs the same check for longer.
"""

import math
import operator
from collections import Counter
from itertools import product

import mpmath as mp
import numpy as np
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from scipy import special

from mlesim.compiler import Formula
from mlesim.compiler.graph import TRACED


def moderate(function, limit=300):
    """mpmath can take minutes over a special function far from 1."""

    def guarded(*args):
        if any(abs(arg) > limit or 0 < abs(arg) < 1e-30 for arg in args):
            raise ValueError
        return function(*args)

    return guarded


def lower_gamma(a, x):
    return mp.exp(a * mp.log(x) - x) * mp.rgamma(a + 1) * mp.hyp1f1(1, a + 1, x)


def bessel_k(order, x):
    return mp.besselk(order + mp.mpf(2) ** -290, x)  # Whole orders take a slow limit.


def unknown(*args):
    raise ValueError


TRIGONOMETRIC = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
UNARY = {
    **{name: getattr(mp, name) for name in ["exp", "expm1", "log", "log1p", "log10", "sqrt"]},
    **{
        name: getattr(mp, name)
        for name in [*TRIGONOMETRIC, "floor", "ceil", "sign", "erf", "gamma"]
    },
    **{f"arc{name}": getattr(mp, f"a{name}") for name in TRIGONOMETRIC},
    **dict.fromkeys(["absolute", "fabs"], abs),
    **dict.fromkeys(["deg2rad", "radians"], mp.radians),
    **dict.fromkeys(["rad2deg", "degrees"], mp.degrees),
    "negative": operator.neg,
    "positive": operator.pos,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "exp2": lambda x: 2**x,
    "log2": lambda x: mp.log(x, 2),
    "rint": mp.nint,
    "trunc": lambda x: mp.sign(x) * mp.floor(abs(x)),
    "cosm1": lambda x: -2 * mp.sin(x / 2) ** 2,
    "expit": mp.sigmoid,
    "log_expit": lambda x: -mp.log1p(mp.exp(-x)),
    "logit": lambda x: mp.log(x / (1 - x)),
    "erfc": moderate(mp.erfc, 1e30),
    "erfcx": moderate(lambda x: mp.erfc(x) * mp.exp(x * x), 1e15),
    "ndtr": moderate(mp.ncdf, 1e30),
    "log_ndtr": moderate(lambda x: mp.log1p(-mp.ncdf(-x)) if x > 0 else mp.log(mp.ncdf(x)), 1e30),
    "ndtri": moderate(lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1)),
    "gammaln": lambda x: mp.loggamma(x).real,
    "loggamma": mp.loggamma,
    "psi": moderate(mp.digamma),
    "i0": moderate(lambda x: mp.besseli(0, x), 1e15),
    "i1": moderate(lambda x: mp.besseli(1, x), 1e15),
    "i0e": moderate(lambda x: mp.besseli(0, x) * mp.exp(-abs(x))),
    "i1e": moderate(lambda x: mp.besseli(1, x) * mp.exp(-abs(x))),
    "k0": moderate(lambda x: bessel_k(0, x), 9),
    "k1": moderate(lambda x: bessel_k(1, x), 9),
    "k0e": moderate(lambda x: bessel_k(0, x) * mp.exp(x), 9),
    "k1e": moderate(lambda x: bessel_k(1, x) * mp.exp(x), 9),
}
ARITHMETIC = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": operator.pow,
}
BINARY = {
    **ARITHMETIC,
    **dict.fromkeys(["maximum", "fmax"], max),
    **dict.fromkeys(["minimum", "fmin"], min),
    "float_power": operator.pow,
    "remainder": operator.mod,
    "floor_divide": lambda a, b: mp.floor(a / b),
    "fmod": lambda a, b: mp.sign(a) * (abs(a) % abs(b)),
    "hypot": mp.hypot,
    "arctan2": mp.atan2,
    "heaviside": lambda x, middle: (mp.sign(x) + 1) / 2 if x else middle,
    "logaddexp": lambda a, b: max(a, b) + mp.log1p(mp.exp(-abs(a - b))),
    "xlogy": lambda x, y: x * mp.log(y),
    "xlog1py": lambda x, y: x * mp.log1p(y),
}
#: These take positive arguments only: SciPy has conventions of its own elsewhere.
OF_SIZES = {
    "betaln": (2, moderate(lambda a, b: mp.log(mp.beta(a, b)), 1e30)),
    "beta": (2, moderate(mp.beta, 1e30)),
    "poch": (2, moderate(mp.rf, 1e30)),
    "binom": (2, moderate(mp.binomial, 1e30)),
    "gammainc": (2, moderate(lower_gamma)),
    "gammaincc": (2, moderate(lambda a, x: 1 - lower_gamma(a, x), 50)),
    "stdtr": (2, unknown),
    "betainc": (3, unknown),
    "betaincc": (3, unknown),
    "owens_t": (2, unknown),
    "zeta": (2, moderate(lambda s, q: mp.zeta(s, q) if s > 1 else mp.nan, 9)),
    "iv": (2, moderate(mp.besseli)),
    "ive": (2, moderate(lambda order, x: mp.besseli(order, x) * mp.exp(-x))),
    "kv": (2, moderate(bessel_k, 9)),
    "kve": (2, moderate(lambda order, x: bessel_k(order, x) * mp.exp(x), 9)),
}
COMPARISONS = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}
TESTS = {"isfinite": mp.isfinite, "isinf": mp.isinf, "isnan": mp.isnan}
CONNECTIVES = {
    **dict.fromkeys(["logical_and", "bitwise_and"], operator.and_),
    **dict.fromkeys(["logical_or", "bitwise_or"], operator.or_),
}
NEGATIONS = dict.fromkeys(["logical_not", "invert"], operator.not_)
EXACT = {
    **(UNARY | BINARY | COMPARISONS | TESTS | CONNECTIVES | NEGATIONS),
    **{name: function for name, (_, function) in OF_SIZES.items()},
    "where": lambda condition, a, b: a if condition else b,
}


def calls(names, *arguments):
    return st.tuples(st.sampled_from(sorted(names)), *arguments)


def expressions(depth):
    leaves = st.sampled_from(["a", "b", "x", "a", "b", 1.0, 2.0, 0.5, -1.5])
    if not depth:
        return leaves
    inner = expressions(depth - 1)
    size = calls(["absolute"], inner)
    simple = calls(COMPARISONS, inner, leaves) | calls(TESTS, inner)
    condition = simple | calls(CONNECTIVES, simple, simple) | calls(NEGATIONS, simple)
    kinds = [
        *[calls(ARITHMETIC, inner, inner)] * 5,
        *[calls(["log", "exp", "log1p", "expm1", "gammaln"], inner)] * 3,
        *[calls(UNARY, inner)] * 3,
        calls(BINARY, inner, inner),
        calls(["where"], condition, inner, inner),
        st.sampled_from(sorted(OF_SIZES)).flatmap(lambda f: calls([f], *[size] * OF_SIZES[f][0])),
        leaves,
    ]
    return st.sampled_from(range(len(kinds))).flatmap(kinds.__getitem__)


def evaluate(expression, inputs, apply):
    if not isinstance(expression, tuple):
        return inputs.get(expression, expression)
    name, *arguments = expression
    return apply(name, [evaluate(argument, inputs, apply) for argument in arguments])


def in_numpy(name, args):
    return (
        (getattr(np, name, None) or getattr(special, name))(*args)
        if name != "i0"
        else special.i0(*args)
    )


QUICK_AT_ANY_SIZE = {"add", "subtract", "multiply", "divide", "log", "log1p", "sqrt", "where"}


def in_mpmath(name, args):
    if name not in QUICK_AT_ANY_SIZE and any(abs(arg) > 10**400 for arg in args):
        raise ValueError
    value = EXACT[name](*(arg if isinstance(arg, bool) else mp.mpf(arg) for arg in args))
    if isinstance(value, mp.mpc) or not mp.isfinite(value):
        raise ValueError
    return value


def exact_values(expression, points):
    """NaN where mpmath has no real value, or none within reach."""
    try:
        return [evaluate(expression, dict(zip("xab", p, strict=True)), in_mpmath) for p in points]
    except (ValueError, ArithmeticError, TypeError, mp.libmp.NoConvergence):
        return [mp.nan] * len(points)


def close(a, b, tolerance):
    a, b = np.asarray(a, dtype=float), np.asarray(b, dtype=float)
    return np.isclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=True)


def numpy_reference(expression, inputs, rng):
    """NumPy's values, and where they are well conditioned, where every step is of ordinary size,
    and where one overflowed or underflowed.
    """
    count = len(inputs["x"])
    ordinary, usable = np.ones(count, bool), np.ones(count, bool)

    out_of_range = np.zeros(count, bool)

    def watched(name, args):
        value = in_numpy(name, args)
        for part in (value, *args):
            ordinary[:] &= (part == 0) | ((np.abs(part) > 1e-30) & (np.abs(part) < 1e30))
        if name in ("fmod", "remainder", "floor_divide"):  # Else its jumps crowd together.
            usable[:] &= ~(np.abs(args[0]) > 1e15 * np.abs(args[1])) | (args[1] == 0)
        if name in ("power", "float_power"):  # In NumPy, NaN ** 0 and 1 ** NaN are 1.
            usable[:] &= ~np.isnan(args[0]) & ~np.isnan(args[1])
        if name == "binom":  # Beyond this it passes through zeros, where it is given no slope.
            usable[:] &= args[1] < args[0] + 1
        sizes = np.abs(np.broadcast_arrays(*args))
        extreme = np.isfinite(sizes).all(axis=0) & (sizes > 100).any(axis=0)
        out_of_range[:] |= extreme & (np.isinf(value) | (np.abs(value) < 1e-300))
        if name in OF_SIZES:
            for arg in args:
                usable[:] &= (arg > 1e-30) & (arg < 1e30)
        return value

    def disturbed(name, args):
        value = in_numpy(name, args)
        if np.asarray(value).dtype == bool:
            return value
        return value * (1 + 1e-13 * rng.choice([-1, 1], count) * rng.uniform(0.5, 1, count))

    values = np.broadcast_to(evaluate(expression, inputs, watched), count)
    for _ in range(8):
        usable &= close(evaluate(expression, inputs, disturbed), values, 1e-9)
    return values, usable, ordinary, out_of_range


def exact_derivatives(expression, point, units, value):
    """The score and the Hessian, or None at a kink or an edge, or if mpmath has another `value`."""
    step, moves = mp.mpf(2) ** -100, [*product((-1, 0, 1), repeat=2), (2, 0), (0, 2)]
    x, a, b = map(mp.mpf, point)
    near = [(x, a + i * step * units[0], b + j * step * units[1]) for i, j in moves]
    f = dict(zip(moves, exact_values(expression, near), strict=True))
    score = [(f[1, 0] - f[-1, 0]) / (2 * step), (f[0, 1] - f[0, -1]) / (2 * step)]
    bends = [f[1, 0] - 2 * f[0, 0] + f[-1, 0], f[0, 1] - 2 * f[0, 0] + f[0, -1]]
    cross = (f[1, 1] - f[1, -1] - f[-1, 1] + f[-1, -1]) / 4
    hessian = [part / step**2 for part in (bends[0], cross, cross, bends[1])]
    found = np.array([*score, *hessian], dtype=float)
    ahead = [(f[2 * i, 2 * j] - 2 * f[i, j] + f[0, 0]) / step**2 for i, j in ((1, 0), (0, 1))]
    smooth = (np.abs(found) < 1e12).all() and close(ahead, hessian[::3], 1e-9).all()
    return found if smooth and close(f[0, 0], value, 1e-7) else None


SPECIAL = [0.0, 1.0, -1.0, 2.0, math.inf, -math.inf, 1e-12, 1e12, -1e12, 1e-200, 1e200, 720, -720]


def check(expression, seed):
    """How many values and derivatives were compared."""
    rng, count = np.random.default_rng(seed), 60
    plain = rng.lognormal(-0.3, 1, (3, count)) * rng.choice([1, 1, 1, -1], (3, count))
    points = np.where(rng.random((3, count)) < 0.3, rng.choice(SPECIAL, (3, count)), plain)
    positive = "xab" if seed % 2 else ""  # A promise of that allows other rewrites.
    if positive:
        points = np.where(np.isfinite(points) & (points != 0), np.abs(points), np.abs(plain))
    inputs, compared = dict(zip("xab", points, strict=True)), Counter()
    with np.errstate(all="ignore"), mp.workprec(320):
        theirs, usable, ordinary, out_of_range = numpy_reference(expression, inputs, rng)
        usual = np.flatnonzero(usable & ordinary & np.isfinite(theirs))[:1]
        if not len(usual):
            return compared
        examples = {name: column[usual] for name, column in inputs.items()}
        formula = Formula(
            lambda **v: evaluate(expression, v, in_numpy), "x", "ab", {}, examples, positive
        )
        assert formula.path.compiled, formula.path
        theta = points[1:]
        units = np.where(np.isfinite(theta) & (theta != 0), np.abs(theta), 1)
        values, score, hessian = formula.bind({"x": points[:1].T}).sums(
            theta, units, np.arange(count)
        )
        for k in np.flatnonzero(usable):
            point = points[:, k].tolist()
            compared["values"] += 1
            if not close(values[k], theirs[k], 1e-7):
                # Only a better answer than NumPy's, after it overflowed or underflowed, may differ.
                (exact,) = exact_values(expression, [point])
                assert not np.isnan(values[k]), (point, values[k], theirs[k])
                beyond_both = out_of_range[k] and mp.isnan(exact)
                assert beyond_both or close(values[k], exact, 1e-7), (point, values[k], theirs[k])
            elif k < 20 and np.isfinite([values[k], *point]).all():
                exact = exact_derivatives(expression, point, units[:, k], values[k])
                ours = np.r_[score[:, k], hessian[..., k].ravel()]
                if exact is not None and (ordinary[k] or np.isfinite(ours).all()):
                    compared["derivatives"] += 1
                    scale = 1 + abs(values[k]) + np.abs(exact).max()
                    assert np.abs(ours - exact).max() < 1e-5 * scale, (point, ours, exact)
    return compared


CASES = st.tuples(st.integers(1, 4).flatmap(expressions), st.integers(0, 2**32))
SETTINGS = settings(
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


def test_random_expressions_agree_with_numpy_and_mpmath():
    compared = Counter()

    @settings(SETTINGS, max_examples=20, derandomize=True)
    @given(CASES)
    def run(case):
        compared.update(check(*case))

    run()
    assert compared["values"] > 300
    assert compared["derivatives"] > 50


def test_every_traced_function_of_numbers_is_drawn():
    ufuncs = {
        name
        for name in TRACED
        if isinstance(getattr(np, name, None) or getattr(special, name, None), np.ufunc)
    }
    assert ufuncs <= EXACT.keys()
