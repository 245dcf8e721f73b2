import errno
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mlesim
from mlesim.simulation.user_imports import load_object

GAMMA = {"shape": 2, "scale": 3}
VERSION_1 = Path(__file__).parent / "store-version-1"


def run(store, model="gamma", theta=GAMMA, **options):
    options = {"n": 10, "replicates": 30, "workers": 1} | options
    return mlesim.simulate(model, theta, store=store, **options)


def assert_same(one, other):
    for table in (lambda s: s.estimates, mlesim.Study.performance, mlesim.Study.failures):
        pd.testing.assert_frame_equal(table(one), table(other), check_exact=True)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_loaded_study_has_everything_without_the_code(tmp_path):
    def fragile(x):
        return {"shape": 1 / int(x[0] > 4)}

    model = mlesim.models.gamma.derive(mean=lambda shape, scale: shape * scale)
    options = {"estimators": {"mle": "mle", "a/b": fragile}, "n": [10, 5]}
    theta = mlesim.grid(shape=[2, 1], scale=3)
    study = run(None, model, theta, **options)
    assert_same(run(tmp_path, model, theta, **options), study)
    loaded = mlesim.load(tmp_path)
    assert loaded.model is None and loaded.complete
    assert_same(loaded, study)
    pd.testing.assert_frame_equal(loaded.likelihood_ratio(), study.likelihood_ratio())
    pd.testing.assert_frame_equal(loaded.theory(), study.theory())
    with pytest.raises(mlesim.InputError, match="model="):
        loaded.sample(5)
    np.testing.assert_array_equal(mlesim.load(tmp_path, model).sample(5, 3), study.sample(5, 3))


def test_a_larger_design_computes_only_what_is_new(tmp_path):
    calls = []

    def counted(x):
        calls.append(len(x))
        return {"scale": x.mean() / 2}

    options = {"estimators": {"own": counted}}
    first = run(tmp_path, **options)
    larger = {"theta": [{"shape": 1, "scale": 1}, GAMMA], "n": [5, 10], "replicates": 50}
    extended = run(tmp_path, **options, **larger)
    assert_same(run(tmp_path, **options), first)
    assert 4 * 50 < len(calls) <= 4 * 50 + 2 * 10  # Each resume replays a twentieth, or 8.
    assert_same(extended, run(None, **options, **larger))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"level": 0.9}, "level"),
        ({"model": "weibull"}, "model was <gamma"),
        ({"estimators": {"mle": mlesim.mle(interval="profile")}}, "estimator 'mle' has changed"),
        ({"estimators": {"mle": "mle", "more": "mle"}}, "estimators were"),
    ],
)
def test_another_design_is_refused_and_nothing_changes(tmp_path, change, named):
    run(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(mlesim.InputError, match=named):
        run(tmp_path, **change)
    assert contents(tmp_path) == before


def test_a_model_with_another_closure_value_is_refused(tmp_path):
    def model(width):
        return mlesim.Model(
            lambda x, mu: -(((x - mu) / width) ** 2) / 2,
            lambda rng, size, mu: rng.normal(mu, width, size),
            {"mu": mlesim.real},
        )

    run(tmp_path, model(1.0), {"mu": 0})
    run(tmp_path, model(1.0), {"mu": 0})
    with pytest.raises(mlesim.InputError, match=r"width was 1\.0 and is now 2\.0"):
        run(tmp_path, model(2.0), {"mu": 0})


def test_an_estimator_that_keeps_notes_still_has_its_settings_checked(tmp_path):
    class Scaled:
        def __init__(self, by):
            self.by = by

        def __call__(self, x):
            self.last = x
            return {"scale": self.by * x.mean()}

    used = Scaled(0.5)
    for estimator in (used, used, Scaled(0.5)):
        run(tmp_path, estimators={"own": estimator})
    with pytest.raises(mlesim.InputError, match=r"by was 0\.5 and is now 0\.6"):
        run(tmp_path, estimators={"own": Scaled(0.6)})


def test_a_second_writer_is_refused(tmp_path):
    refusals = []

    def intrude(done, total, text):
        with pytest.raises(mlesim.InputError, match="Another run") as caught:
            run(tmp_path)
        refusals.append(caught)

    run(tmp_path, progress=intrude)
    assert refusals


def test_ctrl_c_keeps_what_is_finished(tmp_path):
    def interrupt(done, total, text):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, n=[10, 20], progress=interrupt)
    partial = mlesim.load(tmp_path)
    assert "30 of 60" in repr(partial)
    assert_same(partial, run(None))
    assert_same(run(tmp_path, n=[10, 20]), run(None, n=[10, 20]))


def test_a_full_disk_loses_nothing_stored(tmp_path, monkeypatch):
    first = run(tmp_path)
    real, left = os.fsync, [2]  # Room for the two manifests alone.

    def filling(descriptor):
        left[0] -= 1
        if left[0] < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(descriptor)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="already stored is safe"):
        patch.setattr(os, "fsync", filling)
        run(tmp_path, replicates=60)
    assert_same(mlesim.load(tmp_path), first)
    assert_same(run(tmp_path, replicates=60), run(None, replicates=60))


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:400] + b"?" * 8 + b[408:]]
)
def test_a_damaged_file_costs_only_its_own_replicates(tmp_path, damage):
    for replicates in (10, 20, 30):
        whole = run(tmp_path, replicates=replicates)
    (middle,) = tmp_path.glob("parts/*-r10-*")
    middle.write_bytes(damage(middle.read_bytes()))
    (tmp_path / "manifest.json").write_text('{"format_ver')
    with pytest.warns(UserWarning, match="damaged"):
        left = mlesim.load(tmp_path)
    assert set(left.estimates.replicate) == {*range(10), *range(20, 30)}
    assert_same(run(tmp_path), whole)
    assert_same(mlesim.load(tmp_path), whole)


def test_a_copied_part_is_counted_once(tmp_path):
    study = run(tmp_path)
    (part,) = tmp_path.glob("parts/*")
    shutil.copy(part, part.with_stem("conflicted copy"))
    assert_same(mlesim.load(tmp_path), study)


def test_other_folders_are_left_alone(tmp_path):
    with pytest.raises(mlesim.InputError, match="not a store"):
        mlesim.load(tmp_path / "absent")
    (tmp_path / "manifest.json").write_text('{"name": "my app"}')
    with pytest.raises(mlesim.InputError, match="belongs to something else"):
        run(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["manifest.json"]
    with pytest.raises(mlesim.InputError, match="cannot be written"):
        run(tmp_path / "manifest.json")
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(mlesim.InputError, match="Upgrade"):
        mlesim.load(tmp_path)


def test_a_version_1_store_always_opens():
    """Made with the exponential MLE, and with `median`, which raises on a first value over 1."""
    study = mlesim.load(VERSION_1)
    assert (study.scenarios, study.sizes) == ([{"rate": 1}, {"rate": 2}], [5])
    assert set(study.failures().message) == {"ValueError: too long"}
    mle = study.estimates.query("estimator == 'mle'")
    assert len(mle) == 2 * 12
    np.testing.assert_allclose(mle.se, mle.estimate / np.sqrt(5))
    np.testing.assert_allclose(mle.loglik, 5 * (np.log(mle.estimate) - 1))
    np.testing.assert_allclose(study.theory().cox_snell_bias, [0.2, np.nan, 0.4, np.nan])
    first = mle.estimate[:12]  # The score's part of the error is 1 - mean(x), at a rate of 1.
    controlled = study.performance("bias_controlled").value[0]
    assert controlled == pytest.approx((first - 1 - (1 - 1 / first)).mean())


SCRIPT = """
import os, sys, time
import numpy as np
import mlesim

KINDS = {"a", "b", "c", "d"}

def slow(x):
    time.sleep(float(os.environ.get("PAUSE", 0)))
    return {"scale": np.mean(x) / 2 + np.random.normal() / len(KINDS)}

def study(store, workers):
    options = dict(n=20, replicates=600, estimators={"mle": "mle", "slow": slow})
    theta = {"shape": 2, "scale": 3}
    return mlesim.simulate("gamma", theta, store=store, workers=workers, **options)

if __name__ == "__main__":
    study(sys.argv[1], 2)
"""


def test_a_killed_run_resumes_in_a_new_process_to_the_same_bits(tmp_path):
    script, store = tmp_path / "job.py", tmp_path / "store"
    script.write_text(SCRIPT)
    environment = os.environ | {"PAUSE": "0.05"}
    with subprocess.Popen(
        [sys.executable, script, store],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as child:
        while len(list(store.glob("parts/*.parquet"))) < 2 and child.poll() is None:
            time.sleep(0.05)
        child.kill()
        child.communicate(timeout=60)  # The pipes close only when its workers have ended too.
    assert 0 < mlesim.load(store).replicates < 600
    study = load_object(f"{script}:study")
    assert_same(study(store, 1), study(None, 1))
