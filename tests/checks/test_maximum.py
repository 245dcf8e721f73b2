"""What convicts an estimator of missing the maximum, and what does not."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import mlesim
from benchmarks.calibration.corpus import cases
from mlesim import Model, models, positive, real
from mlesim.checks.exact.higher_maxima import find_higher
from mlesim.inference.multistart import search

NORMAL = {"mu": 0, "sigma": 2}


def maximum(model, theta, estimator=None, **options):
    options = {"properties": ["maximum"], "workers": 1} | options
    return mlesim.verify(model, theta, estimator=estimator, **options)["maximum"]


def test_a_derived_quantity_is_judged_beside_the_parameters():
    model = models.normal.derive(var=lambda sigma: sigma**2)
    for extra in (lambda x: {}, lambda x: {"sigma": x.std()}):
        for factor, verdict in ((1, "holds"), (1.5, "violated")):

            def estimator(x, extra=extra, factor=factor):
                return {"mu": x.mean(), "var": x.var() * (factor if len(x) < 20 else 1)} | extra(x)

            assert maximum(model, NORMAL, estimator, max_fits=800).verdict == verdict


@pytest.mark.parametrize("failure", [lambda: 1 / 0, lambda: (np.nan, 1.0)])
def test_a_failure_on_a_sample_with_an_mle_is_a_violation(failure):
    found = maximum("normal", NORMAL, lambda x: failure() if x[0] > 4 else (x.mean(), x.std()))
    assert found.verdict == "violated"
    assert "The estimator failed there" in found.reason
    assert found.witness.better["mu"] == pytest.approx(found.witness.sample.mean())


def test_a_failure_where_the_supremum_is_a_limit_is_not():
    def estimator(x):
        if x.var() <= x.mean():
            raise ValueError("not overdispersed")

        def score(size):
            return np.sum(special.digamma(x + size) - special.digamma(size)) - len(x) * np.log1p(
                x.mean() / size
            )

        return x.mean(), optimize.brentq(score, 1e-3, 1e6)

    found = maximum("negative_binomial", {"mean": 3, "size": 4}, estimator, max_fits=600)
    assert found.verdict == "holds"
    assert "have no clear MLE" in found.reason


def test_a_fault_on_one_sample_in_a_thousand_is_nearly_always_seen():
    @mlesim.batched
    def estimator(x):
        return x.mean(axis=1) + (special.ndtr(x[:, 0]) < 1e-3)

    model = models.normal.fix(sigma=1)
    verdicts = [maximum(model, {"mu": 0}, estimator, seed=seed).verdict for seed in range(40)]
    # At a chance of 97% each, fewer than 35 has a chance of 0.001.
    assert verdicts.count("violated") >= 35


def test_a_fault_in_the_limits_replicates_is_seen_at_no_further_call():
    def estimator(x):
        return 1 / x.mean() * (1.05 if len(x) == 6400 and x[0] < 0.1 else 1)

    found = maximum("exponential", {"rate": 1}, estimator, properties=["maximum", "consistency"])
    assert found.verdict == "violated"
    assert len(found.witness.sample) == 6400


def test_a_spurious_peak_convicts_nobody():
    def bell(x, mean, sd):
        return np.exp(-0.5 * ((x - mean) / sd) ** 2) / sd

    model = Model(
        lambda x, m, s: np.log(0.2 * bell(x, m, s) + 0.8 * bell(x, 0, 1)),
        params={"m": real, "s": positive},
    )
    x = np.r_[stats.norm.ppf((np.arange(30) + 0.5) / 30) * 1.3, 2.5, 2.5 + 1e-6]
    broad = optimize.minimize(lambda v: -model.logpdf(x, *v).sum(), [0.5, 2], method="Nelder-Mead")
    assert model.logpdf(x, 2.5 + 5e-7, 5e-7).sum() > 10 - broad.fun
    assert not find_higher(model, model.read(x), broad.x[:, None]).gain[0] > 1e-3


def test_a_local_maximum_is_named_only_where_the_estimate_is_one():
    cauchy = models.cauchy.fix(scale=1)

    def climb(x):
        return optimize.minimize(lambda loc: np.log1p((x - loc[0]) ** 2).sum(), [x.mean()]).x

    def one_step(x):
        gaps = x - np.median(x)
        return np.median(x) + 4 * np.mean(gaps / (1 + gaps**2))

    assert "several starts" in maximum(cauchy, {"loc": 0}, climb).reason
    check = mlesim.verify(
        cauchy, {"loc": 0}, estimator=one_step, properties=["maximum", "invariance"], workers=1
    )
    assert check["maximum"].verdict == "violated"
    assert "several starts" not in check["maximum"].reason
    assert check["invariance"].follows_from == "maximum"


def test_a_miss_of_the_built_in_search_is_no_fault_of_the_model(monkeypatch):
    monkeypatch.setattr(search.Search, "highest", lambda self, peaks, rows: peaks)
    model = Model(
        lambda x, loc: -np.log(np.pi * (1 + (x - loc) ** 2)),
        lambda rng, size, loc: loc + rng.standard_cauchy(size),
        {"loc": real},
        start=lambda x: x.max(axis=-1),
    )
    found = maximum(model, {"loc": 0})
    assert found.verdict == "inconclusive"
    assert "mlesim's own search" in found.reason


def test_what_is_filled_in_for_an_unreported_parameter_convicts_nobody():
    """The MLE of b is under the reported a, but b may rise to meet the constraint."""
    model = Model(
        lambda x, a, b: -((x - a) ** 2 + (x + 0.01 - b) ** 2) / 2, params={"a": real, "b": real}
    ).restrict(lambda a, b: a < b)
    found = find_higher(model, model.read([0.0, 1.0]), np.array([[0.515], [np.nan]]))
    assert not found.gain[0] > 1e-3


def test_a_wrong_closed_form_is_the_models_fault():
    model = Model(
        lambda x, rate: np.log(rate) - rate * x,
        lambda rng, size, rate: rng.exponential(1 / rate, size),
        {"rate": positive},
        positive,
        mle=lambda x: 0.9 / x.mean(axis=-1),
    )
    found = maximum(model, {"rate": 1})
    assert found.verdict == "violated"
    assert "closed-form" in found.reason


def test_an_objective_of_the_wrong_sign_is_refused():
    def loss(x, mu):
        return np.sum((x - mu) ** 2) / 2

    with pytest.raises(mlesim.InputError, match="give a loss a minus sign"):
        mlesim.verify(models.normal.fix(sigma=1), {"mu": 1}, estimator=np.mean, objective=loss)


def test_level_ground_before_a_limit_is_no_maximum():
    case = next(case for _, name, case in cases("models") if name == "Crystal Ball")
    assert maximum(case.model, case.thetas[0], seed=201).verdict == "holds"


def test_components_with_equal_true_means_may_be_labelled_by_their_spreads():
    model = mlesim.mixture("normal", "normal")
    theta = {"weight": [0.8, 0.2], "mu": [0, 0], "sigma": [1, 5]}
    options = {"properties": ["maximum", "invariance"], "min_n": 100, "workers": 1}
    assert mlesim.verify(model, theta, **options).ok
