"""Verdicts without a likelihood, and under a model that did not draw the data."""

import numpy as np
import pytest
from scipy import optimize, special

import mlesim
from mlesim import DataGenerator, Estimate, InputError, mle, models, verify
from mlesim.checks.reference import WrongModelReference

JUDGED = ["consistency", "unbiasedness", "normality", "coverage"]
OVERDISPERSED = "negative_binomial", {"mean": 3, "size": 2}
SMALL = {"max_n": 6400, "workers": 1}


def verdicts(check):
    return {name: finding.verdict.value for name, finding in check.items()}


def with_gaps(rng, n, effect, missing):
    y = effect + rng.uniform(-1, 1, n)
    return y[rng.random(n) < (0.8 if missing == "MCAR" else 0.8 + 0.1 * (y - effect))]


TRIAL = DataGenerator(with_gaps, {"effect": lambda effect: effect})


def complete_cases(y, factor=1.0):
    return Estimate({"effect": y.mean()}, se={"effect": factor * y.std() / len(y) ** 0.5})


def test_a_generator_gets_four_verdicts():
    check = verify(TRIAL, {"effect": 0.5, "missing": "MCAR"}, estimator=complete_cases, **SMALL)
    assert verdicts(check) == {k: "holds" if k in JUDGED else "not_applicable" for k in check}
    assert len(repr(check).split()) < 150
    assert check.study.performance(measures=["bias"])["parameter"].eq("effect").all()


def test_informative_gaps_are_found_and_their_line_reproduces(capsys):
    check = verify(TRIAL, {"effect": 0.5, "missing": "MNAR"}, estimator=complete_cases, **SMALL)
    assert check["consistency"].verdict == "violated"
    bias = check["unbiasedness"].curves[0]
    assert bias.lower[-1] < 0.1 / 3 / 0.8 < bias.upper[-1]  # E[u p(u)] / E[p(u)]
    exec(check["consistency"].reproduce, {"model": TRIAL, "complete_cases": complete_cases})
    assert capsys.readouterr().out.startswith("consistency: violated")


def test_a_generator_with_wrong_standard_errors():
    scenario, narrow = {"effect": 0, "missing": "MCAR"}, lambda y: complete_cases(y, 0.7)
    check = verify(TRIAL, scenario, estimator=narrow, properties=["coverage"], **SMALL)
    assert "too small" in check["coverage"].reason


def test_a_rare_event_is_not_the_estimators_fault():
    rare = DataGenerator(lambda rng, n: rng.binomial(n, 2e-5) / n, {"p": 2e-5})
    options = {"properties": ["normality"], "max_fits": 3000, "workers": 1}
    assert not verify(rare, {}, estimator=lambda share: share, **options).gating("violated")
    assert verify(rare, {}, estimator=lambda share: 0.0, **options).exit_status == 1


def test_a_very_skewed_mean_is_slow_but_not_violated():
    skewed = DataGenerator(lambda rng, n: rng.lognormal(0, 3, n), {"effect": np.exp(4.5)})
    options = {"properties": ["coverage"], "max_n": 1600, "max_fits": 6000, "workers": 1}
    assert verify(skewed, {}, estimator=complete_cases, **options).exit_status == 3


def test_a_budget_counts_the_rows_of_groups():
    rows = []
    groups = DataGenerator(lambda rng, n: rng.normal(size=(n, 10)), {"mu": 0})
    check = verify(
        groups, {}, estimator=lambda x: rows.append(x.size) or x.mean(), max_fits=600, workers=1
    )
    assert check.observations == sum(rows)
    assert max(rows) <= 25_600 * 10


def test_an_overdispersed_poisson_fit_needs_only_the_sandwich():
    check = verify(*OVERDISPERSED, estimator="poisson", **SMALL)
    assert [finding.name for finding in check.gating("violated")] == ["coverage"]
    assert (check["maximum"].verdict, check["invariance"].verdict) == ("holds", "holds")
    assert "andwich standard errors would mend" in check["coverage"].reason
    assert check.targets["rate"][:2] == ("pseudo_true", pytest.approx(3))
    assert "pseudo-true value of rate = 3" in repr(check)
    assert mlesim.pseudo_true(*OVERDISPERSED, mle(model="poisson")) == {"rate": pytest.approx(3)}
    # The variance is 3 + 3^2 / 2, where the Poisson law has 3.
    curve, expected = check["coverage"].curves[0], 2 * special.ndtr(1.96 * (3 / 7.5) ** 0.5) - 1
    assert curve.lower[-1] < expected < curve.upper[-1]
    assert verify(*OVERDISPERSED, estimator=mle(model="poisson", se="sandwich"), **SMALL).ok


def test_the_sandwich_is_not_advised_where_it_would_fail():
    def pairs(rng, n):
        return np.repeat(rng.normal(size=n // 2), 2)

    twins = DataGenerator(pairs, {"mu": 0})
    check = verify(
        twins, {}, estimator=models.normal.fix(sigma=1), properties=["coverage"], **SMALL
    )
    assert "Even sandwich ones would be 0.7" in check["coverage"].reason


def test_a_name_without_a_limit_is_left_out():
    """On underdispersed counts the negative binomial's size runs off to infinity."""
    true = models.binomial.fix(trials=4).derive(mean=lambda p: 4 * p)
    options = {"properties": ["consistency"], "max_n": 400, "max_fits": 64, "workers": 1}
    check = verify(true, {"p": 0.5}, estimator="negative_binomial", **options)
    assert check.names == ("mean",)
    assert "size = inf" in repr(check)


def test_two_shapes_are_not_compared():
    check = verify(
        "gamma", {"shape": 2, "scale": 1}, estimator="weibull", properties=JUDGED[:2], **SMALL
    )
    assert check.ok

    def equation(k):  # E[x^k log x] / E[x^k] - E[log x] = 1 / k
        return special.digamma(2 + k) - special.digamma(2) - 1 / k

    assert check.targets["shape"].value == pytest.approx(optimize.brentq(equation, 1, 2))


def test_a_name_with_a_true_value_is_judged_against_it_unless_asked(capsys):
    true = models.gamma.derive(mean=lambda shape, scale: shape * scale)
    fitted = models.lognormal.derive(mean=lambda mu, sigma: np.exp(mu + sigma**2 / 2))
    options = {"estimator": fitted, "properties": ["consistency"], **SMALL}
    found = verify(true, {"shape": 1, "scale": 1}, **options)["consistency"]
    limit = np.exp(special.digamma(1) + special.polygamma(1, 1) / 2)
    assert (found.verdict, found.parameter) == ("violated", "mean")
    assert f"pseudo-true mean = {limit:.6g}" in found.reason
    exec(found.reproduce, {"model": true, "estimator": fitted})
    assert capsys.readouterr().out.startswith("consistency: violated")
    assert verify(true, {"shape": 1, "scale": 1}, target="pseudo_true", **options).ok


def test_the_error_of_a_simulated_target_is_in_the_bands(monkeypatch):
    """The end of a support has no score, so nothing cancels the error of its target."""
    options = {"estimator": "uniform", "properties": ["unbiasedness"], "max_n": 1600, "workers": 1}

    def width(error):
        monkeypatch.setattr(WrongModelReference, "target_error", lambda self, name: error)
        curve = verify("beta", {"a": 1, "b": 1}, **options)["unbiasedness"].curves[0]
        return curve.upper[0] - curve.lower[0]

    assert width(0.01) - width(0.0) == pytest.approx(2 * 3 * 0.01, rel=0.01)


def test_an_estimator_that_is_by_design_not_the_maximum():
    check = verify("gamma", {"shape": 2, "scale": 3}, estimator=mle(method="cox_snell"), **SMALL)
    assert (check["maximum"].verdict, check["invariance"].verdict) == ("not_applicable",) * 2
    assert check["efficiency"].verdict == "holds"


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (DataGenerator(lambda rng, n: rng.random(n)), {"estimator": np.mean}, "no `truth`"),
        (DataGenerator(lambda rng, n: rng.random(n), {"mu": 0.5}), {}, "no likelihood"),
        (
            DataGenerator(lambda rng, n: rng.random(n), {"mu": 0.5}),
            {"estimator": lambda x: {"mean": x.mean()}},
            "mu",
        ),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(InputError, match=message):
        mlesim.verify(model, {}, **options)


def test_data_that_need_no_draw_are_not_taken_for_a_fixed_seed():
    never = DataGenerator(lambda rng, n, p: rng.binomial(1, p, n), {"p": lambda p: p})
    study = mlesim.simulate(never, {"p": 0}, n=20, replicates=2, estimators={"share": np.mean})
    assert list(study.estimates["estimate"]) == [0, 0]


def test_an_estimator_that_always_raises_has_one_cause():
    options = {"properties": ["maximum", "invariance"], "max_fits": 200, "workers": 1}
    check = verify("exponential", {"rate": 1}, estimator=lambda x: x.meen(), **options)
    assert check.summary == "Violated: maximum. That explains the verdicts on invariance."


def test_a_line_reproduces_though_theta_holds_a_function(capsys):
    theta, model = {"rate": 1, "at": lambda rng, size: rng.uniform(0, 2, size)}, "exponential"

    def naive(data):
        return 1 / data["time"].mean()

    options = {"properties": ["maximum"], "max_fits": 100, "workers": 1}
    found = verify(mlesim.censored(model), theta, estimator=naive, **options)["maximum"]
    assert "let `theta` be yours" in found.reproduce
    exec(found.reproduce, {"theta": theta, "naive": naive})
    _, lower, higher = map(float, capsys.readouterr().out.split())
    assert higher - lower == pytest.approx(found.witness.gain)


def test_a_studys_call_tells_apart_functions_of_one_name():
    def scaled(factor):
        def estimate(y):
            return factor * y.mean()

        return estimate

    estimators, scenario = {"one": scaled(1), "two": scaled(2)}, {"effect": 1, "missing": "MCAR"}
    study = mlesim.simulate(TRIAL, scenario, n=9, replicates=2, estimators=estimators)
    again = eval(study.call, {"mlesim": mlesim, "model": TRIAL, "estimators": estimators})
    assert again.estimates.equals(study.estimates)


def test_a_simulated_target_is_shown_with_its_error():
    data, fitted = DataGenerator(lambda rng, n: rng.normal(size=n)), models.normal.fix(sigma=1)
    study = mlesim.simulate(data, {}, n=9, replicates=2, estimators={"e": fitted})
    assert "(MCSE 0.004)" in repr(study)  # That of the mean of 65,536 values is 1 / 256.


def test_without_a_likelihood_a_wide_band_calls_for_replicates_and_not_for_a_larger_n():
    normal = DataGenerator(lambda rng, n: rng.normal(size=n), {"mu": 0})
    check = verify(
        normal, {}, estimator=np.mean, properties=["normality"], max_fits=1500, workers=1
    )
    assert "max_fits" in check.advice
    assert "max_observations" not in check.advice


def test_a_fixed_number_of_failures_has_no_limits():
    model = mlesim.censored("weibull", stop_after=10)
    check = verify(model, {"shape": 2, "scale": 3}, properties=["consistency"], workers=1)
    assert "stop_share" in check["consistency"].reason
