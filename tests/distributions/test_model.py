import math

import numpy as np
import pandas as pd
import pytest

import mlesim
from mlesim import InputError, models
from mlesim.distributions.samples import spread_rows

DATA = [3.1, 0.4, 2.2, 5.0, 1.7]


def exponential(**changes):
    parts = {
        "logpdf": lambda x, rate: np.log(rate) - rate * x,
        "sample": lambda rng, size, rate: rng.exponential(1 / rate, size),
        "params": {"rate": mlesim.positive},
        "support": mlesim.positive,
    }
    return mlesim.Model(**parts | changes)


def draw(model):
    return model.draw(np.random.default_rng(0), np.array([1.0]), 2, 5)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: mlesim.fit("weibul", DATA), "Did you mean 'weibull'"),
        (lambda: mlesim.fit(3, DATA), "not 3"),
        (lambda: mlesim.fit("gamma", []), "empty"),
        (lambda: mlesim.fit("gamma", [1, np.nan, 2]), r"NaN.*position 1"),
        (lambda: mlesim.fit("gamma", [1, None, 2]), r"NaN.*position 1"),
        (lambda: mlesim.fit("gamma", pd.Series([1, -2.5], index=[7, 9])), r"-2\.5 in row 9"),
        (lambda: mlesim.fit("normal", [1, np.inf]), "inf at position 1"),
        (lambda: mlesim.fit("normal", [1, "two"]), "'two' at position 1"),
        (lambda: mlesim.fit("normal", np.ma.array([1, 2], mask=[0, 1])), "missing"),
        (lambda: mlesim.fit("normal", np.ones((3, 2))), r"shape \(3, 2\)"),
        (lambda: mlesim.fit("normal", pd.DataFrame({"a": DATA, "b": DATA})), "column="),
        (lambda: mlesim.fit("poisson", [1, 2.5]), r"2\.5"),
        (lambda: mlesim.fit("von_mises", [10, 350]), "radians"),
        (lambda: mlesim.fit("binomial", [4]), "trials"),
        (lambda: mlesim.fit(models.binomial.fix(trials=10), [4, 12]), "12 at position 1"),
        (lambda: models.gamma.at({"shape": -1, "scale": 1}), r"shape = -1 is outside"),
        (lambda: models.gamma.at({"shape": np.nan, "scale": 1}), r"shape = nan is outside"),
        (lambda: models.gamma.at({"shape": 1}), "value for scale"),
        (lambda: models.gamma.at({"shape": 1, "scael": 1}), "Did you mean 'scale'"),
        (lambda: models.normal.fix(sigma=1).at({"mu": 0, "sigma": 2}), "fixed at 1"),
        (lambda: models.normal.fix(sigma=0), "outside its domain"),
        (lambda: models.normal.fix(mu=0, sigma=1), "leave one"),
        (lambda: models.bernoulli.restrict(p=mlesim.interval(0, 2)), "smaller"),
        (lambda: models.normal.derive(cv=lambda sd, mu: sd / mu), "no parameter 'sd'"),
        (lambda: mlesim.interval(1, 1), "low < high"),
        (lambda: exponential(params={"rate": (0, 1)}), "needs a domain"),
        (lambda: exponential(logpdf=lambda x, scale: x), r"logpdf\(x, rate\)"),
        (
            lambda: draw(exponential(sample=lambda rng, size, rate: rng.exponential())),
            r"shape \(\)",
        ),
        (lambda: draw(exponential(sample=lambda rng, size, rate: -np.ones(size))), "drew -1"),
        (lambda: draw(models.poisson.fix(exposure="pyears")), "pyears"),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises(InputError, match=message):
        action()


def test_changing_a_model_leaves_the_original():
    models.normal.fix(sigma=1).restrict(mu=mlesim.positive).derive(twice=lambda mu: 2 * mu)
    assert models.normal.params == {"mu": mlesim.real, "sigma": mlesim.positive}
    assert not models.normal.fixed
    assert not models.normal.derived


def test_the_expression_rebuilds_the_model():
    model = models.normal.fix(sigma=2).restrict(mu=mlesim.interval(0, math.inf))
    rebuilt = eval(model.expression)
    assert (rebuilt.params, rebuilt.fixed) == (model.params, model.fixed)


def test_a_changed_closure_is_seen_by_the_next_call():
    unit = [1.0]
    model = exponential(logpdf=lambda x, rate: np.log(rate * unit[0]) - rate * unit[0] * x)
    assert mlesim.fit(model, DATA).params["rate"] == pytest.approx(1 / np.mean(DATA))
    unit[0] = 60.0
    assert mlesim.fit(model, DATA).params["rate"] == pytest.approx(1 / 60 / np.mean(DATA))


@pytest.mark.parametrize(
    "mle",
    [
        lambda x: 1 / x.mean(),
        lambda x: [len(x) / sum(x)],
        lambda x: {"rate": 1 / x.mean(axis=-1)},
    ],
)
def test_a_closed_form_sees_one_sample_at_a_time_unless_it_can_take_more(mle):
    model = exponential(mle=mle)
    samples = model.draw(np.random.default_rng(0), np.array([2.0]), 9, 9)
    np.testing.assert_allclose(model.closed_form(samples)[0], 1 / samples.values.mean(axis=1))


@pytest.mark.parametrize(
    ("model", "theta", "expected"),
    [
        (models.student_t, {"df": 3, "loc": 1, "scale": 2}, {"df": 3, "loc": 15, "scale": 20}),
        (models.normal, {"mu": 1, "sigma": 2}, {"mu": 15, "sigma": 20}),
        (exponential(), {"rate": 2}, {"rate": 0.2}),
        (models.lognormal, {"mu": 1, "sigma": 2}, {"mu": 1 + math.log(10), "sigma": 2}),
    ],
)
def test_symmetry_is_found_from_the_density(model, theta, expected):
    assert model.symmetry.scalable
    assert model.symmetry.transform(theta, scale=10, shift=5) == pytest.approx(expected)


def test_a_fixed_scale_or_a_restricted_location_breaks_the_symmetry():
    assert not models.normal.fix(sigma=1).symmetry.scalable
    assert not models.normal.restrict(mu=mlesim.positive).symmetry.shiftable
    assert not models.beta.symmetry.scalable


def test_a_partial_tile_is_spread_over_the_rows():
    rows = spread_rows(100, 210)
    assert rows[:200].tolist() == [*range(100)] * 2
    assert (rows[200:] // 10).tolist() == [*range(10)]
