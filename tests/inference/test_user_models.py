"""Models written as users write them, with no start values."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import mlesim
from mlesim import Model, positive, real
from mlesim.distributions import FAMILIES
from mlesim.inference import fit_samples


def bell(x, mean, sd):
    return np.exp(-0.5 * ((x - mean) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))


def bare(name):
    """A built-in family without its start value or closed form."""
    family = FAMILIES[name]
    return Model(family.logpdf, family.sample, family.declared, family.support)


SCALED = {
    "exponential": [2], "normal": [1, 2], "lognormal": [0, 0.5], "gamma": [2, 3], "uniform": [3],
    "weibull": [1.5, 2], "cauchy": [0, 1], "logistic": [0, 1], "laplace": [0, 1], "gumbel": [0, 1],
    "student_t": [2, 0, 1], "gev": [0, 1, 0.2], "generalized_pareto": [1, 0.2], "pareto": [2, 1],
}  # fmt: skip
POWERS = {"rate": -1, "scale": 1, "loc": 1, "upper": 1, "mu": 1, "sigma": 1}


@pytest.mark.parametrize("own_start", [True, False])
@pytest.mark.parametrize("name", SCALED)
@settings(max_examples=6)
@given(exponent=st.floats(-12, 12), origin=st.floats(-1e4, 1e4), seed=st.integers(0, 100))
def test_a_fit_moves_with_the_units_and_origin(name, own_start, exponent, origin, seed):
    model, unit = FAMILIES[name] if own_start else bare(name), 10**exponent
    origin *= model.support == real
    x = model.draw(np.random.default_rng(seed), np.array(SCALED[name], float), 1, 41).values[0]
    before, after = mlesim.fit(FAMILIES[name], x), mlesim.fit(model, unit * (x + origin))
    assert after.status == before.status
    assert after.loglik == pytest.approx(before.loglik - 41 * math.log(unit), abs=1e-6)
    for key, value in before.params.items():
        if name == "lognormal":
            moved = after.params[key] - (key == "mu") * math.log(unit)
        else:
            moved = after.params[key] / unit ** POWERS.get(key, 0) - origin * (key in ("loc", "mu"))
        assert moved == pytest.approx(value, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("name", ["gamma", "cauchy", "student_t", "gev", "laplace"])
@pytest.mark.parametrize("n", [7, 80])
def test_an_estimate_depends_on_its_own_sample_alone(name, n):
    model = bare(name).prepared()
    samples = model.draw(np.random.default_rng(0), np.array(SCALED[name], float), 12, n)
    together = fit_samples(model, samples)
    for row in (0, 5, 11):
        alone = fit_samples(model, samples.take(slice(row, row + 1)))
        np.testing.assert_array_equal(alone.theta[:, 0], together.theta[:, row])
        np.testing.assert_array_equal(alone.se[:, 0], together.se[:, row])


def test_the_cauchy_location_is_the_highest_of_its_maxima():
    model = FAMILIES["cauchy"].fix(scale=1)
    samples = model.draw(np.random.default_rng(0), np.zeros(1), 500, 5)
    x = samples.values
    grid = (x[:, :, None] + np.linspace(-1, 1, 81)).reshape(500, -1, 1)  # A maximum is within 1.
    best = stats.cauchy.logpdf(x[:, None], grid).sum(axis=2).max(axis=1)
    assert (fit_samples(model, samples).loglik >= best - 1e-9).all()


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-6, 0), (30, 1e6)])
def test_a_mixture_reaches_what_em_reaches_from_the_truth(unit, origin):
    mixture = Model(
        lambda x, w, m1, s1, m2, s2: np.log(w * bell(x, m1, s1) + (1 - w) * bell(x, m2, s2)),
        params={"w": mlesim.unit, "m1": real, "s1": positive, "m2": real, "s2": positive},
    )
    rng = np.random.default_rng(0)
    x = origin + unit * np.hstack([rng.normal(0, 1, 60), rng.normal(4, 1.5, 140)])
    weights, means, sds = np.array([[0.3, 0.7], [origin, origin + 4 * unit], [unit, 1.5 * unit]])
    for _ in range(2000):
        joint = weights * stats.norm.pdf(x[:, None], means, sds)
        share = joint / joint.sum(axis=1, keepdims=True)
        weights, means = share.mean(axis=0), x @ share / share.sum(axis=0)
        sds = np.sqrt((share * (x[:, None] - means) ** 2).sum(axis=0) / share.sum(axis=0))
    fit = mlesim.fit(mixture, x)
    assert fit.status == "ok"
    assert fit.loglik == pytest.approx(np.log(joint.sum(axis=1)).sum(), abs=1e-6)


inflated = Model(
    lambda x, zero, mean: np.log(
        zero * (x == 0) + (1 - zero) * np.exp(x * np.log(mean) - mean - special.gammaln(x + 1))
    ),
    params={"zero": mlesim.unit, "mean": positive},
    support=mlesim.counts,
)


def test_zero_inflated_counts():
    x = np.array([0] * 9 + [1, 2, 2, 3, 3, 4, 6])
    mean = optimize.brentq(lambda m: m / -np.expm1(-m) - x[x > 0].mean(), 0.1, 10)
    assert mlesim.fit(inflated, x).params == pytest.approx(
        {"zero": 1 - x.mean() / mean, "mean": mean}
    )


def test_too_few_zeros_put_the_inflation_on_its_edge():
    fit = mlesim.fit(inflated, [0, 1, 1, 1, 2, 2, 2, 3])
    assert (fit.status, fit.params) == ("boundary", {"zero": 0, "mean": pytest.approx(1.5)})
    assert math.isnan(fit.se["zero"])
    assert fit.se["mean"] == pytest.approx(math.sqrt(1.5 / 8), rel=1e-5)


def test_a_signal_fraction_is_zero_exactly_when_its_score_there_is_negative():
    model = Model(
        lambda x, f: np.log(f * bell(x, 125, 2) + (1 - f) / 60),
        lambda rng, size, f: np.where(
            rng.random(size) < f, rng.normal(125, 2, size), rng.uniform(100, 160, size)
        ),
        {"f": mlesim.unit},
        mlesim.interval(100, 160),
    )
    samples = model.draw(np.random.default_rng(0), np.zeros(1), 400, 200)
    fits, falling = (
        fit_samples(model, samples),
        (60 * bell(samples.values, 125, 2) - 1).sum(axis=1) < 0,
    )
    assert fits.success.all()
    np.testing.assert_array_equal(fits.theta[0] == 0, falling)


def test_both_ends_of_a_uniform_are_found_and_get_no_standard_error():
    model = Model(
        lambda x, a, b: np.where((x >= a) & (x <= b), -np.log(b - a), -np.inf),
        lambda rng, size, a, b: rng.uniform(a, b, size),
        {"a": real, "b": real},
    )
    samples = model.draw(np.random.default_rng(0), np.array([2.0, 5.0]), 100, 30)
    fits = fit_samples(model, samples)
    np.testing.assert_allclose(fits.theta, samples.extremes(), rtol=1e-11)
    assert fits.success.all()
    assert np.isnan(fits.se).all()


@pytest.mark.parametrize(
    "logpdf",
    [
        FAMILIES["laplace"].logpdf,
        lambda x, loc, scale: stats.laplace.logpdf(np.float64(x), loc, scale),
    ],
)
def test_a_kink_gets_the_standard_errors_of_theory(logpdf):
    x = np.random.default_rng(0).laplace(3, 2, 51)
    scale = np.abs(x - np.median(x)).mean()
    fit = mlesim.fit(Model(logpdf, params={"loc": real, "scale": positive}), x)
    assert fit.params == pytest.approx({"loc": np.median(x), "scale": scale}, rel=1e-6)
    assert list(fit.se.values()) == pytest.approx([scale / math.sqrt(51)] * 2, rel=0.02)


def test_a_flat_top_between_kinks_is_no_run_to_infinity():
    study = mlesim.simulate(
        mlesim.from_scipy(stats.laplace), {"loc": 0, "scale": 1}, n=100, replicates=40
    )
    for row in study.estimates.query("parameter == 'loc'").itertuples():
        low, high = np.sort(study.sample(replicate=row.replicate))[49:51]
        assert row.status == "ok"
        assert low - 1e-7 <= row.estimate <= high + 1e-7


def test_finite_differences_reach_the_compiled_answer():
    model = Model(
        lambda x, shape, scale: stats.weibull_min.logpdf(np.float64(x), shape, scale=scale),
        params={"shape": positive, "scale": positive},
        support=positive,
    )
    x = 1e5 * np.random.default_rng(0).weibull(40, 50)
    fit, compiled = mlesim.fit(model, x), mlesim.fit("weibull", x)
    assert "finite differences" in str(fit)
    assert fit.params == pytest.approx(compiled.params, rel=1e-6)
    assert fit.se == pytest.approx(compiled.se, rel=1e-4)


def test_a_choice_is_enumerated_beside_a_continuous_parameter():
    x = np.random.default_rng(0).gamma(3, 2, 200)
    fit = mlesim.fit(FAMILIES["gamma"].restrict(shape=mlesim.choice(1, 2, 3, 4)), x)
    shape = max([1, 2, 3, 4], key=lambda a: stats.gamma.logpdf(x, a, scale=x.mean() / a).sum())
    assert fit.params == pytest.approx({"shape": shape, "scale": x.mean() / shape})


def test_a_direction_that_is_not_identified_has_no_standard_errors():
    model = Model(lambda x, a, b: -0.5 * (x - a - b) ** 2, params={"a": real, "b": real})
    fit = mlesim.fit(model, [1, 2, 6])
    assert (fit.status, sum(fit.params.values())) == ("ok", pytest.approx(3))
    assert np.isnan(list(fit.se.values())).all()


@pytest.mark.parametrize("name", ["normal", "gamma", "weibull", "logistic", "laplace", "lognormal"])
@pytest.mark.parametrize("own_start", [True, False])
@pytest.mark.parametrize("data", [[0.1] * 3, [7.0]])
def test_equal_values_have_no_mle(name, own_start, data):
    assert mlesim.fit(FAMILIES[name] if own_start else bare(name), data).status == "no_mle"


def test_an_exception_in_the_density_is_a_status():
    def logpdf(x, mean):
        if np.max(x) > 100:
            raise RuntimeError("out of calibration")
        return -0.5 * (x - mean) ** 2

    fit = mlesim.fit(Model(logpdf, params={"mean": real}), [1, 200])
    assert fit.status == "error"
    assert "out of calibration" in fit.message


@pytest.mark.parametrize("seed", range(8))
def test_a_narrow_peak_is_found_wherever_it_lies(seed):
    def logpdf(x, share, place):
        return np.log((1 - share) / 100 + share * bell(x, place, 0.5))

    rng, window = np.random.default_rng(seed), mlesim.interval(0, 100)
    place = rng.uniform(5, 95)
    x = np.r_[rng.normal(place, 0.5, 15), rng.uniform(0, 100, 285)]
    model = Model(logpdf, params={"share": mlesim.unit, "place": window}, support=window)
    assert mlesim.fit(model, x).loglik >= logpdf(x, 0.05, place).sum()


@pytest.mark.parametrize("n", [5, 1600, 10_000])
def test_a_support_with_two_moving_ends(n):
    x = np.random.default_rng(0).uniform(1000, 1001, n)
    ends = Model(
        lambda x, a, b: np.where((x >= a) & (x <= b), -np.log(b - a), -np.inf),
        params={"a": real, "b": real},
    )
    assert mlesim.fit(ends, x).params == pytest.approx({"a": x.min(), "b": x.max()}, abs=1e-6)
    centred = Model(lambda x, c: np.where(abs(x - c) <= 0.5, 0.0, -np.inf), params={"c": real})
    assert x.max() - 0.5 <= mlesim.fit(centred, x).params["c"] <= x.min() + 0.5


def test_a_nearly_level_ridge_to_a_spike_is_no_maximum():
    # Profiled in the distance from the wall, this likelihood rises with the shape throughout.
    x = [
        5103626.799, 6773436.798, 4710058.278, 4726527.999, 4708129.837, 11530426.38, 1286433056.8,
        4704687.968, 7618786.702, 4733806.432, 4709081.61, 4712654.922, 4703757.202, 9015238.733,
        4703762.4115, 4989957.148, 4708413.689, 4787469.537, 4727673.095, 5108824.743, 4705469.127,
        276464275.4, 3714471503.9, 4704115.8, 14448378.64,
    ]  # fmt: skip
    assert mlesim.fit("gev", x).status == "no_mle"


def test_a_peak_on_a_tight_cluster_of_a_small_sample():
    x = [-85995.77, -154.56, -143.0, -47.09, -9.81, -7.82, -3.5, -1.77, 2.345, 2.634, 2.89, 19.79]
    fit = mlesim.fit("student_t", x)
    assert fit.status == "ok"
    assert fit.loglik >= stats.t.logpdf(x, 0.2265, 2.58, 0.72).sum()


def test_a_peak_on_the_values_nearest_zero():
    x = [0.05551, 0.003419, 3.640, 3.238, 6.847]
    fit = mlesim.fit("generalized_pareto", x)
    assert fit.status == "ok"
    assert fit.loglik >= stats.genpareto.logpdf(x, 3.7, scale=0.06).sum()
