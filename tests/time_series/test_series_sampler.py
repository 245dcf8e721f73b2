"""A compiled sampler draws what the user's own function would, one value after another."""

import numpy as np
import pytest
from scipy import stats

import mlesim
from benchmarks.calibration.composed import series


def model_with(sample, **options):
    return mlesim.TimeSeriesModel(
        initial=1.0,
        logpdf=lambda x, state: -((x - state) ** 2),
        update=lambda x, a: 0.5 + a * np.tanh(x) ** 2,
        sample=sample,
        params={"a": mlesim.unit},
        **options,
    )


def drawn(model, theta, replicates, n):
    return model.prepared().draw(np.random.default_rng(5), np.array(theta), replicates, n).values


SAMPLERS = {
    "normal": lambda rng, size, state: rng.normal(state, scale=2, size=size),
    "two normals": lambda rng, state: rng.normal() - state * rng.normal(),
    "t": lambda rng, size, state: state * rng.standard_t(4, size) + rng.uniform(-1, state, size),
    "gamma": lambda rng, n, state: rng.gamma(state, 2, n) + rng.exponential(state, n),
    "counts": lambda rng, size, state: (
        rng.poisson(20 * state, size)
        - rng.binomial(80, state / 2, size)
        + rng.negative_binomial(state, 0.4, size)
    ),
    "scipy": lambda rng, size, state: stats.t.rvs(5, scale=state, size=size, random_state=rng),
    "choice": lambda rng, size, state: state * rng.choice([-1, 1], size),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_it_matches_a_plain_loop(name):
    sample, rng, state, expected = SAMPLERS[name], np.random.default_rng(5), np.ones(3), []
    replicates = 1 if name == "two normals" else 3
    for _ in range(50):
        expected.append(sample(rng, state[:1]) if replicates == 1 else sample(rng, 3, state))
        state = 0.5 + 0.7 * np.tanh(expected[-1]) ** 2
    model = model_with(sample)
    assert model.sampler_path.compiled == (name != "choice")
    assert drawn(model, [0.7], replicates, 50) == pytest.approx(np.transpose(expected), 1e-9)


def test_a_long_series_costs_no_python_calls():
    calls = []

    def sample(rng, size, state):
        calls.append(size)
        return rng.normal(state, 1, size)

    drawn(model_with(sample), [0.5], 2, 100_000)
    assert len(calls) < 100


def test_series_never_share_a_draw_when_the_sampler_ignores_size():
    model = model_with(lambda rng, state: state + rng.choice(1000))
    assert len(np.unique(drawn(model, [0.5], 20, 1))) > 15


def test_a_covariate_keeps_its_order():
    model = model_with(lambda z: z, constants={"z": mlesim.real}).fix(z=[5, 3, 4, 1])
    assert drawn(model, [0.5], 1, 2).tolist() == [[5, 3]]
    assert drawn(model, [0.5], 1, 6).tolist() == [[5, 3, 4, 1, 5, 3]]


@pytest.mark.parametrize(
    ("model", "theta", "message"),
    [
        (series.ar1_from_zero, [1.5, 1], "explodes"),
        (series.ar1_from_zero, [1.02, 1], "explodes"),
        (series.poisson_ar, [1, 0.9, 0.9], "cannot draw value 1 "),
        (series.ar1, [0, 1, 1], "cannot draw value 1 "),
        (model_with(SAMPLERS["normal"], support=mlesim.positive), [0.5], "outside the support"),
        (model_with(SAMPLERS["normal"], support=mlesim.counts), [0.5], "outside the support"),
        (model_with(lambda rng: rng.normal(size=3)), [0.5], "pass `size` on"),
        (model_with(None), [0.5], "give it sample"),
    ],
)
def test_an_impossible_series_is_refused(model, theta, message):
    with pytest.raises(mlesim.InputError, match=message):
        drawn(model, theta, 3, 2000)
