"""Traceable versions of those of SciPy's functions that are Python code and not ufuncs."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from mlesim.compiler.array_rules import cholesky, determinant, inverse, solve
from mlesim.compiler.node_arrays import plain, reduced, wrapped
from mlesim.compiler.special import HALF_LOG_TWO_PI


def _array(value: Any) -> Any:
    return wrapped(plain(value))


def _logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    if b is None:
        return reduced(np.logaddexp, a, axis, keepdims)
    return np.log(reduced(np.add, _array(b) * np.exp(_array(a)), axis, keepdims))


def _log_softmax(x: Any, axis: Any = None) -> Any:
    return _array(x) - _logsumexp(x, axis, keepdims=True)


def _polygamma(n: int, x: Any) -> Any:
    return (-1) ** (n + 1) * math.factorial(n) * special.zeta(n + 1, x) if n else special.psi(x)


def _multigammaln(a: Any, d: int) -> Any:
    return d * (d - 1) / 4 * math.log(math.pi) + sum(special.gammaln(a - j / 2) for j in range(d))


def _solve_triangular(a: Any, b: Any, trans: Any = 0, lower: bool = False, **options: Any) -> Any:
    matrix = (np.tril if lower else np.triu)(plain(a))
    return solve(matrix if trans in (0, "N") else matrix.T, b)


def _cho_solve(factor: tuple[Any, bool], b: Any, **options: Any) -> Any:
    lower = factor[0] if factor[1] else factor[0].T
    return solve(lower.T, solve(lower, b))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "logsumexp": _logsumexp,
    "log_softmax": _log_softmax,
    "softmax": lambda x, axis=None: np.exp(_log_softmax(x, axis)),
    "polygamma": _polygamma,
    "multigammaln": _multigammaln,
    "factorial": lambda n: np.where(n < 0, 0.0, special.gamma(n + 1)),
    "comb": lambda N, k: np.where((k >= 0) & (k <= N), special.binom(N, k), 0.0),
    "solve": lambda a, b, **options: solve(a, b),
    "inv": lambda a, **options: inverse(a),
    "det": lambda a, **options: determinant(a),
    "cholesky": lambda a, lower=False, **options: cholesky(a, upper=not lower),
    "cho_factor": lambda a, lower=False, **options: (cholesky(a, upper=not lower), lower),
    "cho_solve": _cho_solve,
    "solve_triangular": _solve_triangular,
}


class Substitute:
    """A distribution whose methods take x and the parameters, which a call freezes."""

    def __init__(self, **methods: Callable[..., Any]) -> None:
        vars(self).update(methods)
        if "logpdf" in methods:
            vars(self).setdefault("pdf", lambda *a, **k: np.exp(methods["logpdf"](*a, **k)))

    def __call__(self, *args: Any, **keywords: Any) -> "Substitute":
        def frozen(method: Callable[..., Any], *x: Any, **options: Any) -> Any:
            return method(*x, *args, **keywords, **options)

        return Substitute(**{name: partial(frozen, f) for name, f in vars(self).items()})


def mahalanobis(x: Any, centre: Any, matrix: Any) -> tuple[Any, Any]:
    """The squared distance of each row of x, and half the log-determinant of the matrix."""
    lower = np.linalg.cholesky(matrix)
    z = np.linalg.solve(lower, (x - centre).T)
    return (z * z).sum(axis=0), np.log(np.diagonal(lower)).sum()


def _elliptical(x: Any, centre: Any, matrix: Any) -> tuple[Any, Any, int]:
    x = _array(x)
    size = x.shape[-1]
    matrix = _array(matrix if plain(matrix).ndim == 2 else np.eye(size) * _array(matrix))
    return *mahalanobis(x, 0 if centre is None else _array(centre), matrix), size


def _multivariate_normal(x: Any, mean: Any = None, cov: Any = 1) -> Any:
    distance, half_log_determinant, size = _elliptical(x, mean, cov)
    return -distance / 2 - half_log_determinant - size * HALF_LOG_TWO_PI


def _multivariate_t(x: Any, loc: Any = None, shape: Any = 1, df: Any = 1) -> Any:
    distance, half_log_determinant, size = _elliptical(x, loc, shape)
    constant = special.gammaln((df + size) / 2) - special.gammaln(df / 2)
    constant -= size / 2 * np.log(df * math.pi) + half_log_determinant
    return constant - (df + size) / 2 * np.log1p(distance / df)


def _standardised(function: Callable[[Any], Any], sign: float = 1) -> Callable[..., Any]:
    return lambda x, loc=0, scale=1: function((x - loc) * sign / scale)


#: By the name of their class in scipy.stats, which takes half a second to import.
_DISTRIBUTIONS = {
    "multivariate_normal_gen": Substitute(logpdf=_multivariate_normal),
    "multivariate_t_gen": Substitute(logpdf=_multivariate_t),
    "norm_gen": Substitute(
        logpdf=lambda x, loc=0, scale=1: (
            -(((x - loc) / scale) ** 2) / 2 - np.log(scale) - HALF_LOG_TWO_PI
        ),
        cdf=_standardised(special.ndtr),
        sf=_standardised(special.ndtr, -1),
        logcdf=_standardised(special.log_ndtr),
        logsf=_standardised(special.log_ndtr, -1),
        ppf=lambda q, loc=0, scale=1: loc + scale * special.ndtri(q),
    ),
}

#: For a base class in scipy.stats, what makes a substitute for any of its distributions.
FACTORIES: dict[str, Callable[[Any], Substitute]] = {}


def distribution_substitute(thing: Any) -> Substitute | None:
    for kind in type(thing).__mro__:
        if kind.__name__ in _DISTRIBUTIONS:
            return Substitute(**vars(_DISTRIBUTIONS[kind.__name__]), rvs=partial(_rvs, thing))
        if kind.__name__ in FACTORIES:
            return Substitute(**vars(FACTORIES[kind.__name__](thing)), rvs=partial(_rvs, thing))
    return None


def _rvs(distribution: Any, *args: Any, size: Any = None, random_state: Any, **named: Any) -> Any:
    """SciPy's own draw, without its checks of arrays, for a generator whose draws are nodes."""
    shapes, loc, scale = distribution._parse_args(*args, **named)
    return distribution._rvs(*shapes, size=size, random_state=random_state) * scale + loc
