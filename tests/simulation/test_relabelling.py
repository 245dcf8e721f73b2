"""Where two thetas give one distribution, a study reports the one labelled as the truth is."""

import numpy as np
import pandas as pd
import pytest

import mlesim
from mlesim import positive, real, unit


def bell(x, mean, sd=1):
    return np.exp(-(((x - mean) / sd) ** 2) / 2) / sd / np.sqrt(2 * np.pi)


def model_of(density, **params):
    return mlesim.Model(lambda x, **theta: np.log(density(x, **theta)), params=params)


def two(x, w, m1, m2):
    return w * bell(x, m1) + (1 - w) * bell(x, m2)


TWO = model_of(two, w=unit, m1=real, m2=real)
THREE = model_of(
    lambda x, u, v, a, b, c: u * bell(x, a) + (1 - u) * (v * bell(x, b) + (1 - v) * bell(x, c)),
    u=unit,
    v=unit,
    a=real,
    b=real,
    c=real,
)


def run(model, theta, estimator="mle", n=200, replicates=40, **options):
    estimators = {"a": estimator}
    return mlesim.simulate(
        model, theta, n=n, replicates=replicates, estimators=estimators, workers=1, **options
    )


def assert_same(one, other, **tolerance):
    columns = ["estimate", "se", "lower", "upper"]
    pd.testing.assert_frame_equal(one.estimates[columns], other.estimates[columns], **tolerance)


def noisy(truth, sd, swap=None):
    """An estimator with known errors, which gives a share of its answers in another labelling."""

    def estimator(x, rng):
        theta = np.array(truth) + sd * rng.normal(size=len(truth))
        results = np.array([theta, theta - sd, theta + 2 * sd])
        se = sd * np.ones(len(truth))
        if swap and rng.random() < 0.5:
            results = np.array([swap(*values) for values in results])
            se = np.abs(results[0] - results[1])
        return mlesim.Estimate(results[0], se, np.sort(results[1:], axis=0).T)

    return estimator


@pytest.mark.parametrize(
    ("model", "truth", "swap"),
    [
        (TWO, [0.3, 0, 4], lambda w, a, b: (1 - w, b, a)),
        (TWO, [0.5, 1e3, 1e3 + 2], lambda w, a, b: (1 - w, b, a)),
        (
            model_of(lambda x, m, s: bell(x, m, abs(s)), m=real, s=real),
            [1, -2],
            lambda m, s: (m, -s),
        ),
        (model_of(lambda x, t: bell(x, np.sin(t)), t=real), [0.5], lambda t: (t + 2 * np.pi,)),
        (
            model_of(
                lambda x, w, s, t: w * bell(x, 0, s) + (1 - w) * bell(x, 0, t),
                w=unit,
                s=positive,
                t=positive,
            ),
            [0.4, 1, 3],
            lambda w, s, t: (1 - w, t, s),
        ),
    ],
)
def test_errors_and_intervals_move_with_the_labels(model, truth, swap):
    theta, sd = dict(zip(model.params, truth, strict=True)), np.arange(1, len(truth) + 1) / 50
    swapped, plain = (run(model, theta, noisy(truth, sd, how)) for how in (swap, None))
    assert_same(swapped, plain, rtol=1e-7, atol=1e-9)
    assert "relabelled" in str(swapped) and plain.remarks().empty


def test_the_mle_of_a_mixture_is_that_of_the_model_with_one_labelling(tmp_path):
    model = TWO.derive(gap=lambda m1, m2: m2 - m1, odds=lambda w: w / (1 - w))
    moved = 0
    for w, m1, m2 in ((0.3, 0, 4), (0.7, 4, 0)):  # One distribution, so a fitter cannot suit both.
        theta, store = {"w": w, "m1": m1, "m2": m2}, tmp_path / str(w)
        restricted = model.restrict(
            m1=mlesim.interval(m1 - 2, m1 + 2), m2=mlesim.interval(m2 - 2, m2 + 2)
        )
        run(model, theta, replicates=10, store=store)
        study = run(model, theta, store=store)
        assert_same(study, run(model, theta, restricted), rtol=1e-4, atol=1e-5)
        assert_same(mlesim.load(store), study, check_exact=True)
        moved += study.remarks()["count"].sum()
    assert moved >= 10


def test_all_six_labellings_of_three_components_with_weights_that_do_not_just_swap():
    def shuffled(x, rng):
        order = rng.permutation(3)
        weights = rng.dirichlet([200, 300, 500])[order]
        means = rng.normal([0, 4, 8], 0.2)[order]
        return weights[0], weights[1] / (1 - weights[0]), *means

    theta = {"u": 0.2, "v": 0.375, "a": 0, "b": 4, "c": 8}
    rmse = run(THREE, theta, shuffled, replicates=60).performance("rmse").value
    assert (rmse < [0.02, 0.03, 0.3, 0.3, 0.3]).all()


@pytest.mark.parametrize(
    ("model", "theta", "estimator"),
    [
        # The components are nearly alike, but not quite.
        (
            model_of(
                lambda x, w, m1, m2: w * bell(x, m1) + (1 - w) * bell(x, m2, 1.0001),
                w=unit,
                m1=real,
                m2=real,
            ),
            {"w": 0.3, "m1": 0, "m2": 4},
            lambda x: (0.7, 4 + x[0] / 99, 0),
        ),
        # A whole curve of thetas gives one distribution.
        (
            model_of(lambda x, a, b: bell(x, a * b), a=real, b=real),
            {"a": 1, "b": 2},
            lambda x: (-1, -x.mean()),
        ),
        # The estimator keeps its means in order, although the other labelling is often nearer.
        (
            TWO,
            {"w": 0.1, "m1": 0, "m2": 1},
            lambda x, rng: (rng.uniform(0.05, 0.95), *np.sort(rng.normal([0, 1], 0.5))),
        ),
    ],
)
def test_a_real_error_stays(model, theta, estimator):
    assert run(model, theta, estimator).remarks().empty


def test_overlapping_components_are_only_put_in_order():
    def estimator(x, rng):
        w, means = rng.uniform(0.05, 0.6), rng.normal([0, 1], 0.6)
        return (w, *means) if x[0] > 0 else (1 - w, *means[::-1])

    def ordered(x, rng):
        w, a, b = estimator(x, rng)
        return (w, a, b) if a < b else (1 - w, b, a)

    theta = {"w": 0.3, "m1": 0, "m2": 1}
    assert_same(*(run(TWO, theta, e, replicates=200) for e in (estimator, ordered)))


def test_means_that_swap_without_their_weights_are_still_wrong():
    study = run(TWO, {"w": 0.3, "m1": 0, "m2": 4}, lambda x: (0.3, 4, 0))
    assert study.performance("bias").value.tolist() == pytest.approx([0.4, 0, 0])


def test_the_built_in_errors_are_computed_again_where_parameters_mix():
    """The second mean is a sum, so its standard error needs the covariance."""
    model = model_of(lambda x, w, m, gap: two(x, w, m, m + gap), w=unit, m=real, gap=real)
    moved = 0
    for w, m, gap in ((0.3, 0, 4), (0.7, 4, -4)):  # One distribution, so a fitter cannot suit both.
        theta = {"w": w, "m": m, "gap": gap}
        restricted = model.restrict(gap=mlesim.interval(*sorted([0, 9 * gap])))
        study = run(model, theta, replicates=8)
        assert_same(study, run(model, theta, restricted, replicates=8), rtol=1e-4, atol=1e-5)
        moved += study.remarks()["count"].sum()
    assert moved >= 4
