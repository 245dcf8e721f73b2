"""The calibration's cases are well formed, and its harness records and counts what happened."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

import mlesim
from benchmarks.calibration import building
from benchmarks.calibration.baselines import baseline_alarms
from benchmarks.calibration.building import picked
from benchmarks.calibration.corpus import cases
from benchmarks.calibration.execution import complete, read_rows
from benchmarks.calibration.records import LIMIT_TOLERANCES, Kind, Multiple
from benchmarks.calibration.runs import PARTS, Run, planned_runs
from benchmarks.calibration.summary import summary
from mlesim.distributions import resolve
from mlesim.simulation.estimators import as_estimator
from mlesim.simulation.estimators.estimator_output import OutputReader

PROPERTIES = {"model", "maximum", "invariance", *LIMIT_TOLERANCES}
#: Where a density without a sampler is evaluated, since inverting it is slow.
GRID = np.r_[np.geomspace(1e-4, 1e5, 100), np.arange(10)]


def each(*parts):
    records = [pytest.param(case, id=name) for part in parts for _, name, case in cases(part)]
    return pytest.mark.parametrize("case", records)


def draw(model, theta, replicates, n):
    model, values = resolve(model).at(theta)
    return model, values, model.draw(np.random.default_rng(0), values, replicates, n)


@pytest.mark.parametrize(
    ("split", "count", "with_three_to_six", "without_sampler", "efficient", "one_in_a_thousand"),
    [("development", 44, 26, 11, 8, 2), ("held_out", 22, 12, 5, 4, 0)],
)
def test_counts(split, count, with_three_to_six, without_sampler, efficient, one_in_a_thousand):
    def of(part):
        return [case for its_split, _, case in cases(part) if its_split == split]

    models = [case.model for case in of("models")]
    assert len(models) == count
    assert sum(3 <= len(model.params) <= 6 for model in models) >= with_three_to_six
    assert sum(type(m) is mlesim.Model and m.sample is None for m in models) >= without_sampler
    assert len(of("estimators")) >= efficient
    kinds = Counter(case.kind for case in of("defects"))
    assert kinds.pop(Kind.ONE_IN_A_THOUSAND, 0) == one_in_a_thousand
    assert set(kinds) >= set(Kind) - {Kind.ONE_IN_A_THOUSAND, Kind.EVERY_SAMPLE}
    assert kinds.total() == count


def test_no_two_cases_share_a_name():
    names = [name for part in ("models", "estimators", "defects") for _, name, _ in cases(part)]
    assert len(set(names)) == len(names)


@each("models")
def test_model_is_defined_at_three_thetas(case):
    assert len(case.thetas) == 3
    assert set(case.violated) <= PROPERTIES
    model = case.model
    for theta in case.thetas:
        if type(model) is not mlesim.Model:  # The wrappers' likelihoods have their own tests.
            assert draw(model, theta, 1, 20)[2].n == 20
            continue
        model.at(theta)
        with np.errstate(all="ignore"):  # np.where also evaluates the branch that it drops.
            if model.sample is None:
                assert np.isfinite(model.logpdf(GRID[model.support.contains(GRID)], **theta)).any()
            else:
                x = model.sample(np.random.default_rng(0), 20, **theta)
                assert np.isfinite(model.logpdf(x, **theta)).all()


@each("estimators", "defects")
def test_estimator_runs(case, monkeypatch):
    model, values, samples = draw(case.model, case.theta, 7, 400)
    # Fits and log-likelihoods would compile each model, so the true theta and NaN stand in.
    theta = np.tile(values[:, None], 7)
    se = 0.01 * (abs(theta) + 1)
    covariance = np.eye(len(theta))[..., None] * se**2
    fits = SimpleNamespace(model=model, theta=theta, se=se, covariance=covariance)
    monkeypatch.setattr(building, "_prepared", resolve)
    monkeypatch.setattr(building, "fit_samples", lambda *_: fits)
    monkeypatch.setattr(OutputReader, "_loglik", lambda *_: np.nan)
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
