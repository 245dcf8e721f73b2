import json
import runpy
import subprocess
import sys

import pytest

import mlesim
from mlesim.simulation.object_graph import ObjectGraph
from mlesim.simulation.store.fingerprint import difference, fingerprint
from mlesim.simulation.user_imports import load_object

SOURCE = """
import functools, logging, threading, time
import numpy as np
from scipy import stats

TRIM, WEIGHTS, OPTIONS, UNUSED = 0.1, np.arange(5000.0), {"tol": 1e-6, "kinds": {"a", "b"}}, 1
LOG, LOCK = logging.getLogger("x"), threading.Lock()
STARTED, LINK = time.time(), np.log

class Shrinker:
    floor = 0.5
    def __init__(self, by):
        self.by = by
    def __call__(self, x):
        return max(x * self.by, self.floor)

@functools.cache
def helper(k):
    return helper(k - 1) if k else 7

def make(power):
    def fit(x, offset=0.0):
        with LOCK:
            LOG.debug("fit", STARTED, LINK)
        parts = [stats.trim_mean(x, TRIM) ** power for _ in OPTIONS]
        return SHRINK(np.mean(parts) + WEIGHTS[0] + offset + helper(2))
    return fit

SHRINK = Shrinker(0.9)
fit = make(2)
"""


@pytest.fixture
def edited(tmp_path):
    """What the fingerprint says of one edit to SOURCE."""

    def of(source, name):
        (tmp_path / name).write_text(source)
        return fingerprint(runpy.run_path(str(tmp_path / name))["fit"])

    def compare(old, new):
        assert old in SOURCE
        return difference(of(SOURCE, "before.py"), of(SOURCE.replace(old, new), "after.py"))

    return compare


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("np.mean", "np.median", "its code"),
        ("+ offset", "- offset", "its code"),
        ("= 0.1,", "= 0.2,", "TRIM was 0.1 and is now 0.2"),
        ("make(2)", "make(3)", "power was 2 and is now 3"),
        ("offset=0.0", "offset=1.0", "offset"),
        ("1e-6", "1e-7", "OPTIONS > tol"),
        ('"b"}', '"c"}', "OPTIONS > kinds"),
        ("np.log", "np.sqrt", "LINK"),
        ("= 0.1,", "= 1 / 8,", "TRIM was 0.1 and is now 0.125"),
        ("else 7", "else 8", "helper"),
        ("Shrinker(0.9)", "Shrinker(0.8)", "SHRINK > by"),
        ("floor = 0.5", "floor = 0.4", "floor"),
        ("max(x", "min(x", "__call__"),
    ],
)
def test_a_real_change_is_named(edited, old, new, named):
    assert named in edited(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("def make", "\n\n# A comment.\ndef make"),
        ("        with LOCK", '        """A docstring."""\n        with LOCK'),
        ("}}, 1", "}}, 2"),
        ("parts", "pieces"),
        ("fit = make(2)", "fit = make(2); fit([1.0, 2.0])"),
    ],
)
def test_what_cannot_change_a_result_is_ignored(edited, old, new):
    assert edited(old, new) == ""


MODELS = """
import json, pandas as pd, mlesim
from scipy import stats
from mlesim.simulation.store.fingerprint import fingerprint

def models():
    rows = pd.DataFrame({"arm": list("abab"), "dose": [1.0, 2, 4, 3]})
    return [
        mlesim.regression(mlesim.censored("weibull", at=2), "time ~ C(arm) + center(dose)", rows),
        mlesim.from_scipy(stats.fisk, loc=0),
        mlesim.from_table(pd.DataFrame({1: [0.5, 0.5], 2: [0.2, 0.8]})),
        mlesim.models.gamma.fix(shape=2).derive(mean=lambda scale: 2 * scale),
    ]

if __name__ == "__main__":
    print(json.dumps([fingerprint(model) for model in models()]))
"""


def test_every_kind_of_model_is_the_same_in_a_new_process_and_after_use(tmp_path):
    script = tmp_path / "models.py"
    script.write_text(MODELS)
    fresh = json.loads(subprocess.check_output([sys.executable, script]))
    for model, parts in zip(load_object(f"{script}:models")(), fresh, strict=True):
        theta = {name: domain.centre for name, domain in model.params.items()}
        mlesim.simulate(model, theta, n=8, replicates=2)
        assert difference(parts, fingerprint(model)) == ""


def test_an_attribute_is_not_taken_for_the_global_of_that_name():
    scope = {}
    exec(
        "import random, numpy as np; rng, shape = np.random.default_rng(), 2\n"
        "def fit(x): return [rng.normal() + np.random.normal() for _ in x.shape]",
        scope,
    )
    graph = ObjectGraph(scope["fit"])
    assert graph.generators == [scope["rng"]] and not graph.values


def test_a_module_imported_in_a_function_counts_and_no_other_is_run(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "imported_late.py").write_text("TRIM = 0.25")
    (tmp_path / "cumprod.py").write_text("RAN = True")

    def fit(x):
        from imported_late import TRIM

        return x.cumprod() * TRIM

    assert ObjectGraph(fit).values == {" > imported_late.TRIM": 0.25}
    assert "cumprod" not in sys.modules


def test_a_file_edited_after_its_import_does_not_stand_for_the_running_code(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text("def fit(x):\n    return x + 1")
    running = runpy.run_path(str(file))["fit"]
    file.write_text("def fit(x):\n    return x - 10")
    assert difference(fingerprint(running), fingerprint(runpy.run_path(str(file))["fit"]))


def test_texts_are_not_written_out():
    token = "a-private-word"
    assert token not in repr(fingerprint(lambda x: token))
