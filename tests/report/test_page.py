import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import mlesim
from mlesim.report.folder import RECORD, write_files

NAME = '=<img src=x>$\\frac$/../"'
PROBE = """
<script>addEventListener("load", () => document.title = JSON.stringify({
  loaded: [...document.images].map(image => image.naturalWidth > 0),
  verdicts: [...document.querySelectorAll("#verdicts li")].map(item => item.innerText),
  overflow: document.documentElement.scrollWidth - innerWidth,
}))</script>
"""


@pytest.fixture
def fit():
    return mlesim.fit("exponential", [3.1, 0.4, 2.2])


def test_a_browser_shows_the_verdicts_and_the_figures(tmp_path):
    browser = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if browser is None:
        pytest.skip("Chromium is not installed")
    page = mlesim.verify("uniform", {"upper": 3}).save(tmp_path / "report")
    text = page.read_text("utf-8")
    assert not re.search("https?://|<script", text)
    page.write_text(text.replace("</body>", PROBE + "</body>"), "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom window-size=500,800"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    options = [*(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.run([browser, *options, page.as_uri()], capture_output=True, timeout=120)
    seen = json.loads(html.unescape(re.search("<title>(.*)</title>", shown.stdout.decode())[1]))
    assert len(seen["loaded"]) >= 6 and all(seen["loaded"])
    assert len(seen["verdicts"]) == 9
    assert re.match(r"Normality\s.*violated", seen["verdicts"][0], re.DOTALL)
    assert seen["overflow"] <= 0


def test_names_stay_text(tmp_path):
    model = mlesim.Model(
        lambda x, **theta: np.log(theta[NAME]) - theta[NAME] * x,
        lambda rng, size, **theta: rng.exponential(1 / theta[NAME], size),
        {NAME: mlesim.positive},
        mlesim.positive,
        name=NAME,
    )
    study = mlesim.simulate(model, {NAME: 1}, n=10, replicates=20, estimators={NAME: "mle"})
    page = study.save(tmp_path / "report")
    assert "<img src=x>" not in page.read_text("utf-8") + study._repr_html_()
    assert all(re.fullmatch(r"[\w.-]+", path.name) for path in tmp_path.rglob("*"))
    table = pd.read_csv(page.with_name("performance.csv"))
    assert set(table["estimator"]) == set(table["parameter"]) == {f"'{NAME}"}


def test_a_report_replaces_its_own_files_and_no_others(tmp_path, fit):
    (tmp_path / "notes.txt").write_text("mine")
    fit.save(tmp_path)
    mlesim.fit("poisson", [1, 2]).save(tmp_path)
    assert json.loads((tmp_path / "result.json").read_text())["model"] == "poisson"
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["index.html", "fit.csv"])
@pytest.mark.parametrize("edited", [False, True])
def test_a_users_file_is_never_overwritten(tmp_path, fit, name, edited):
    if edited:
        fit.save(tmp_path)
    (tmp_path / name).write_text("mine")
    with pytest.raises(mlesim.InputError, match="would overwrite"):
        fit.save(tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_files_are_never_staged_in_a_private_folder(tmp_path, monkeypatch):
    """On Windows, a file keeps the access list of the folder that it was made in."""
    modes, real = [], os.mkdir
    monkeypatch.setattr(os, "mkdir", lambda path, mode: modes.append(mode) or real(path, mode))
    write_files(tmp_path / "report", {"index.html": b"page"})
    assert modes == [0o777, 0o777]
    assert {path.name for path in (tmp_path / "report").iterdir()} == {"index.html", RECORD}
