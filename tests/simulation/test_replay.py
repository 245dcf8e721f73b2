"""A store proves, by computing some replicates again, that it holds the study asked for."""

import json
import os
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mlesim
from mlesim.simulation.store import parts

RELEASED = runpy.run_path(str(Path(__file__).with_name("released_studies.py")))
NORMAL = mlesim.models.normal.fix(sigma=1)


def run(store, estimator="mle", model=NORMAL, theta=None, **options):
    options = {"n": 10, "replicates": 20, "estimators": {"a": estimator}, "workers": 1} | options
    return mlesim.simulate(model, theta or {"mu": 0}, store=store, **options)


def setting():
    return float(os.environ["SETTING"])


@pytest.mark.parametrize(
    "estimator",
    [
        lambda x: stats.trim_mean(x, setting()),
        lambda x: mlesim.Estimate([x.mean()], se=[setting()]),
        lambda x, rng: x.mean() + setting() * rng.normal(),
        mlesim.batched(lambda x: x.mean(axis=1) * setting()),
        lambda x: x.mean() if x[0] < 2.3 else 100 * setting(),
        lambda x: x.mean() if x[0] < 2.3 or setting() > 0.2 else None,
        mlesim.Model(
            lambda x, mu: -((x - mu) ** 2) * setting(), params={"mu": mlesim.real}, name="other"
        ),
    ],
)
@pytest.mark.parametrize("more", [{}, {"theta": {"mu": 1}, "n": 5}])
def test_a_change_that_no_code_shows_is_refused(tmp_path, monkeypatch, estimator, more):
    monkeypatch.setenv("SETTING", "0.1")
    run(tmp_path, estimator, replicates=200)
    run(tmp_path, estimator, replicates=210)
    monkeypatch.setenv("SETTING", "0.3")
    with pytest.raises(mlesim.InputError, match="'a' has changed"):
        run(tmp_path, estimator, replicates=220, **more)
    assert mlesim.load(tmp_path).planned == 210


def test_a_replay_is_short_beside_the_study(tmp_path):
    calls = []
    for _ in range(2):
        calls.clear()
        run(tmp_path, lambda x: calls.append(1) or x.mean(), n=range(2, 22), replicates=100)
    assert 8 <= len(calls) <= 32


def test_an_estimator_with_its_own_entropy_resumes_with_a_warning(tmp_path):
    def unseeded(x):
        return np.random.default_rng().normal()

    run(tmp_path, unseeded)
    with pytest.warns(UserWarning, match="cannot be confirmed"):
        assert run(tmp_path, unseeded, replicates=30).replicates == 30


def test_a_stream_that_changes_late_is_never_passed_off_as_the_old(tmp_path, monkeypatch):
    """The first draws stay, and a fair coin gives all samples the same log-likelihood."""

    def toss(rng, size, p):
        tosses = rng.random(size) < p
        tosses[50:] = np.roll(tosses[50:], int(setting()))
        return tosses

    coin = mlesim.models.bernoulli
    model = mlesim.Model(coin.logpdf, toss, {"p": mlesim.unit}, coin.support)
    monkeypatch.setenv("SETTING", "0")
    studies = [run(store, model=model, theta={"p": 0.5}) for store in (None, tmp_path)]
    studies.append(mlesim.load(tmp_path, model))
    assert len({study.sample(replicate=9).tobytes() for study in studies}) == 1
    monkeypatch.setenv("SETTING", "7")
    for study in studies:
        with pytest.raises(mlesim.InputError, match="same sample"):
            study.sample(replicate=9)
    with pytest.raises(mlesim.InputError, match="other data"):
        run(tmp_path, lambda x: 0.5, model, {"p": 0.5}, estimators={"a": "mle"})


@pytest.fixture
def released(tmp_path):
    return Path(shutil.copytree(RELEASED["STORES"], tmp_path / "stores"))


@pytest.mark.filterwarnings("ignore:Another version of mlesim's fitter")
@pytest.mark.parametrize("name", RELEASED["STUDIES"])
def test_a_store_of_the_first_release_opens_whole_and_extends(released, name):
    before = mlesim.load(released / name)
    assert before.complete and before.replicates == 12
    for replicates in (16, 20):
        extended = RELEASED["run"](name, released / name, replicates).estimates
    kept = extended.query("replicate < 12")
    for column in ("estimate", "se", "status"):
        np.testing.assert_array_equal(kept[column], before.estimates[column])
    pd.testing.assert_frame_equal(mlesim.load(released / name).estimates, extended)


@pytest.mark.parametrize(
    ("name", "estimators"),
    [
        ("own", RELEASED["STUDIES"]["own"]["estimators"] | {"jittered": lambda x: {"mu": x[0]}}),
        ("censored", {"mle": mlesim.mle(interval="profile")}),
        ("censored", {"mle": lambda data: 1 / data["time"].mean()}),
    ],
)
def test_a_store_of_the_first_release_refuses_another_estimator(released, name, estimators):
    with pytest.raises(mlesim.InputError, match="has changed"):
        RELEASED["run"](name, released / name, 20, estimators=estimators)


def rewrite(store, version, **changes):
    """Make the store's one part look like the work of another fitter."""
    (path,) = store.glob("parts/*")
    part = parts.decoded(path.read_bytes())
    chunk = replace(part.chunk, estimates={"a": replace(part.chunk.estimates["a"], **changes)})
    path.unlink()
    path.with_stem("edited").write_bytes(parts.encoded(part._replace(chunk=chunk, version=version)))


def test_the_fits_of_another_version_need_only_have_their_likelihood(tmp_path):
    loglik = run(tmp_path).estimates.loglik.to_numpy()
    short = mlesim.load(tmp_path).estimates.estimate.to_numpy()[None] + 0.1
    lower = loglik - 10 * 0.1**2 / 2
    for version, stored in ((mlesim.__version__, lower), (None, loglik)):
        rewrite(tmp_path, version, estimate=short, loglik=stored)
        with pytest.raises(mlesim.InputError, match="has changed"):
            run(tmp_path, replicates=30)
    rewrite(tmp_path, None, loglik=lower)
    with pytest.warns(UserWarning, match="Another version"):
        assert run(tmp_path, replicates=30).estimates.estimate[0] == short[0, 0]


def test_another_python_relies_on_the_replay(tmp_path):
    run(tmp_path, lambda x: x.mean())
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    manifest["versions"][-1]["python"] = "3.10.0"
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    run(tmp_path, lambda x: np.mean(x))
    with pytest.raises(mlesim.InputError, match="its code differs"):
        run(tmp_path, lambda x: x.mean())


def test_no_flipped_bit_in_a_footer_changes_a_part_in_silence(released):
    (path,) = released.glob("censored/parts/*")
    content = path.read_bytes()
    whole = parts.encoded(parts.decoded(content))
    footer = int.from_bytes(content[-8:-4], "little") + 8
    for position in range(len(content) - footer, len(content) - 2 * footer // 3):
        flipped = bytearray(content)
        flipped[position] ^= 8 if content[position] == 2 * 12 else 1 << position % 8
        part = parts.decoded(bytes(flipped))
        assert part is None or parts.encoded(part) == whole, position


def test_a_new_part_has_a_checksum_over_all_its_bytes(tmp_path):
    run(tmp_path)
    (path,) = tmp_path.glob("parts/*")
    path.write_bytes(path.read_bytes().replace(b"parquet-cpp", b"parquet-cpq"))
    with pytest.warns(UserWarning, match="damaged"):
        assert not mlesim.load(tmp_path).complete


def test_a_rename_waits_for_a_reader_as_it_must_on_windows(tmp_path, monkeypatch):
    real, refusals = Path.replace, [PermissionError(13, "Access is denied")] * 2

    def busy(source, target):
        if refusals:
            raise refusals.pop()
        return real(source, target)

    monkeypatch.setattr(Path, "replace", busy)
    run(tmp_path)
    assert not refusals and mlesim.load(tmp_path).complete
