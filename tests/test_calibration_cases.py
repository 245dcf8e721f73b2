"""The calibration's cases are well formed, and its harness records and counts what happened."""

from collections import Counter

import numpy as np
import pytest

import mlesim
from benchmarks.calibration.baselines import baseline_alarms
from benchmarks.calibration.building import picked
from benchmarks.calibration.corpus import cases
from benchmarks.calibration.execution import complete, read_rows
from benchmarks.calibration.records import LIMIT_TOLERANCES, Kind, Multiple
from benchmarks.calibration.runs import PARTS, Run, planned_runs
from benchmarks.calibration.summary import summary
from mlesim.distributions import resolve
from mlesim.simulation.estimators import as_estimator

PROPERTIES = {"model", "maximum", "invariance", *LIMIT_TOLERANCES}


def each(*parts):
    records = [pytest.param(case, id=name) for part in parts for _, name, case in cases(part)]
    return pytest.mark.parametrize("case", records)


def development(part):
    return [case for split, _, case in cases(part) if split == "development"]


def draw(model, theta, replicates, n):
    model, values = resolve(model).at(theta)
    model = model.prepared()
    return model, values, model.draw(np.random.default_rng(0), values, replicates, n)


def test_counts():
    models = [case.model for case in development("models")]
    assert len(models) == 44
    assert sum(3 <= len(model.params) <= 6 for model in models) >= 26
    assert sum(type(model) is mlesim.Model and model.sample is None for model in models) >= 11
    assert len(development("estimators")) >= 8
    kinds = Counter(case.kind for case in development("defects"))
    assert set(kinds) == set(Kind)
    assert kinds.pop(Kind.ONE_IN_A_THOUSAND) == 2
    assert kinds.total() == 44


def test_no_two_cases_share_a_name():
    names = [name for part in ("models", "estimators", "defects") for _, name, _ in cases(part)]
    assert len(set(names)) == len(names)


@each("models")
def test_model_has_a_finite_likelihood_at_three_thetas(case):
    assert len(case.thetas) == 3
    assert set(case.violated) <= PROPERTIES
    for theta in case.thetas:
        model, values, samples = draw(case.model, theta, 1, 20)
        if type(model) is mlesim.Model:  # The formula itself needs no compiling.
            loglik = model.logpdf(samples.values, **theta)
        else:
            loglik = model.likelihood(samples).value(values[:, None], np.arange(1))
        assert np.isfinite(loglik).all()


@each("estimators", "defects")
def test_estimator_runs(case):
    model, _, samples = draw(case.model, case.theta, 7, 400)
    if case.estimator is None:  # The fault is in the model, and the fitter has its own tests.
        assert case.kind is Kind.MODEL
        return
    assert as_estimator(case.estimator, model).apply(samples, 0.95).success.sum() >= 6


@each("defects")
def test_defect_states_what_it_breaks_and_its_size(case):
    assert set() < set(case.breaks.split()) <= PROPERTIES
    if isinstance(case.size, Multiple):
        assert case.size.value >= 2
    else:
        assert (case.size.value == 1 / 1000) == (case.kind is Kind.ONE_IN_A_THOUSAND)
        assert 1 / 1000 <= case.size.value <= 1


def test_rare_faults_have_their_stated_frequency():
    x = np.random.default_rng(0).normal(20, 3, (1_000_000, 1))
    assert picked(x, 1 / 1000).sum() == pytest.approx(1000, abs=4 * np.sqrt(1000))


def test_every_case_runs_once_before_any_runs_again():
    runs = planned_runs(PARTS, range(5, 7), baselines=True)
    names = {(run.part, run.name) for run in runs}
    assert {(run.part, run.name) for run in runs[: len(names)]} == names
    assert {run.seed for run in runs if run.method == "baselines"} == {5}


@pytest.mark.parametrize(
    ("se", "nan_share", "alarm"), [(1, 0, False), (0.8, 0, True), (1, 0.03, True)]
)
def test_baselines_see_standard_errors_and_failures(se, nan_share, alarm):
    def mean(x):
        estimate = np.where(picked(x, nan_share), np.nan, x.mean(axis=1))
        return mlesim.Estimate({"mu": estimate}, se={"mu": se / np.sqrt(x.shape[1])})

    model = mlesim.models.normal.fix(sigma=1)
    alarms = baseline_alarms(model, {"mu": 1}, mlesim.batched(mean), seed=0)
    assert alarms == {"tests": alarm, "tolerance": alarm}


class EndlessRun(Run):
    def perform(self):
        while True:
            pass


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_run_that_never_ends_is_recorded_once_as_a_timeout(tmp_path):
    run, path = EndlessRun("held_out", "models", "endless", 1, None, {}), tmp_path / "rows.jsonl"
    for _ in range(2):
        complete([run], path, workers=1, cpu_limit=0.05)
    assert [(row["split"], row["outcome"]) for row in read_rows(path)] == [("held_out", "timeout")]


def test_summary_counts_each_split_apart():
    def row(split, part, name, breaks, verdicts, **more):
        label = Run(split, part, name, 1, None, {}).label | {"breaks": breaks}
        return label | {"outcome": "finished", "seconds": 2, "verdicts": verdicts} | more

    defect = {"kind": "rare", "frequency": 0.01}
    text = summary(
        [
            row("development", "models", "a", [], {"maximum": "violated"}),
            row("development", "models", "b", ["normality"], {"normality": "violated"}),
            row("development", "models", "c", [], {"coverage": "inconclusive"}),
            row("development", "models", "d", [], {}, outcome="timeout", seconds=120),
            row("development", "estimators", "e", [], {"maximum": "violated"}),
            row("held_out", "defects", "f", ["maximum"], {"maximum": "holds"}, ok=True, **defect),
            row("held_out", "defects", "g", ["maximum"], {"maximum": "violated"}, **defect),
        ]
    )
    before, after = text.split("## held_out")
    assert "literature | 4 | 4 | 1 | 1 | 0 | 2 (50.0%) | 2.0 | 120.0 | 1 |" in before
    assert "not the MLE | 1 | 1 | 0 | 0 | 1 (100.0%) |" in before
    assert "| rare | 2 | 2 | 0 |  | 1% | 1 (50.0%) | 1 | 1 | 1 |" in after
    assert "rare" not in before
