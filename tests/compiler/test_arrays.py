"""Densities of vectors, in the forms that people write, against NumPy's own values."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import mlesim

NORMAL = {"m": mlesim.vector(2), "S": mlesim.covariance(2)}
AT = {"m": [0.3, -1], "S": [[2, -0.9], [-0.9, 0.7]]}
LOG_TWO_PI = np.log(2 * np.pi)


def in_place(x, m, S):
    gaps, out = np.asarray(x, dtype=float) - m[None, :], np.zeros(len(x))
    out += -np.einsum("ij,jk,ik->i", gaps, np.linalg.inv(S), gaps) / 2
    out -= np.log(np.linalg.det(2 * np.pi * S)) / 2
    return out


def by_cholesky(x, m, S):
    lower = scipy.linalg.cholesky(S, lower=True)
    z = scipy.linalg.solve_triangular(lower, (x - m).T, lower=True)
    return -(z**2).sum(0) / 2 - np.log(np.diag(lower)).sum() - x.shape[1] / 2 * LOG_TWO_PI


def by_stacked_solves(x, m, S):
    distance = ((x - m) * np.linalg.solve(S, (x - m)[..., None])[..., 0]).sum(axis=-1)
    return -distance / 2 - np.linalg.slogdet(S).logabsdet / 2 - LOG_TWO_PI


def by_scipy(x, m, S):
    return stats.multivariate_normal(m, S).logpdf(x)


@pytest.mark.parametrize("logpdf", [in_place, by_cholesky, by_stacked_solves, by_scipy])
def test_each_way_to_write_a_normal_compiles_to_scipys_values(logpdf):
    model = mlesim.Model(logpdf, params=NORMAL, support=mlesim.vector(2))
    x = np.random.default_rng(0).normal(size=(7, 2))
    assert model.path.compiled
    expected = stats.multivariate_normal.logpdf(x, AT["m"], AT["S"])
    assert model.log_density(x, model.at(AT)[1]) == pytest.approx(expected, rel=1e-12)


def copula(x, r):
    matrix = np.eye(2)
    matrix[0, 1] = matrix[1, 0] = r
    z = stats.norm.ppf(x)
    return (
        -np.log(np.linalg.det(matrix)) / 2
        - (z @ (np.linalg.inv(matrix) - np.eye(2)) * z).sum(1) / 2
    )


def mixed(x, w, mu):
    return special.logsumexp(np.log(w) - (x[:, None] - mu) ** 2 / 2, axis=1) - LOG_TWO_PI / 2


@pytest.mark.parametrize(
    ("logpdf", "params", "support", "theta", "x"),
    [
        (
            copula,
            {"r": mlesim.interval(-1, 1)},
            mlesim.vector(2, mlesim.unit),
            {"r": 0.6},
            [[0.2, 0.9], [0.5, 0.4]],
        ),
        (
            mixed,
            {"w": mlesim.simplex(3), "mu": mlesim.ordered(3)},
            mlesim.real,
            {"w": [0.2, 0.3, 0.5], "mu": [-1, 0, 4]},
            [0.1, 3],
        ),
        (
            lambda x, p: np.log(p[x.astype(int)]),
            {"p": mlesim.simplex(3)},
            mlesim.choice(0, 1, 2),
            {"p": [0.2, 0.3, 0.5]},
            [2, 0, 1],
        ),
    ],
)
def test_arrays_built_indexed_or_broadcast_inside_a_density(logpdf, params, support, theta, x):
    model, x = mlesim.Model(logpdf, params=params, support=support), np.array(x, dtype=float)
    assert model.path.compiled
    expected = logpdf(x, **{name: np.array(value) for name, value in theta.items()})
    assert model.log_density(x, model.at(theta)[1]) == pytest.approx(expected, rel=1e-12)


GENERAL = mlesim.Model(
    lambda x, a: np.linalg.solve(a.reshape(3, 3), x.T).sum(axis=0) + np.linalg.det(a.reshape(3, 3)),
    params={"a": mlesim.vector(9)},
    support=mlesim.vector(3),
).prepared()


@given(st.lists(st.integers(-3, 3), min_size=9, max_size=9))
def test_a_general_matrix_is_solved_with_pivoting(entries):
    matrix = np.reshape(entries, (3, 3)) + np.array([[0, 7, 0], [0, 0, 7], [7, 0, 0.0]])
    x = np.array([[1.0, -2, 0.5]])
    assert GENERAL.path.compiled
    expected = np.linalg.solve(matrix, x[0]).sum() + np.linalg.det(matrix)
    assert GENERAL.log_density(x, matrix.ravel()) == pytest.approx([expected], rel=1e-10)


def test_a_reduction_over_the_observations_is_refused():
    model = mlesim.Model(
        lambda x, m: -((x - x.mean(axis=0) - m) ** 2).sum(axis=1),
        params={"m": mlesim.vector(2)},
        support=mlesim.vector(2),
    )
    with pytest.raises(mlesim.InputError, match="depends on that observation alone"):
        mlesim.fit(model, np.eye(2))


@pytest.mark.parametrize(
    ("logpdf", "support"),
    [
        (lambda x, a, b: stats.gamma.logpdf(x, a, scale=b), mlesim.positive),
        (lambda x, a, b: stats.weibull_min(a, scale=b).logpdf(x), mlesim.positive),
        (lambda x, a, b: stats.nbinom.logpmf(x, a, a / (a + b)), mlesim.counts),
        (lambda x, a, b: np.log(2 * stats.t.pdf(x, a) * stats.norm.cdf(b * x)), mlesim.real),
        (
            lambda x, a, b: stats.lognorm.logpdf(x, a, 0, b) - stats.lognorm.logsf(1, a, 0, b),
            mlesim.positive,
        ),
    ],
)
def test_a_density_may_call_scipys_distributions(logpdf, support):
    model = mlesim.Model(logpdf, params=dict.fromkeys("ab", mlesim.positive), support=support)
    x = np.array([1.0, 2, 9])
    assert model.path.compiled
    assert model.log_density(x, np.array([1.7, 3])) == pytest.approx(logpdf(x, 1.7, 3), rel=1e-10)
