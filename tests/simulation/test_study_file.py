import numpy as np
import pandas as pd
import pytest

import mlesim
from mlesim.simulation.study_file import read_study_file, run_study_file
from mlesim.simulation.user_imports import load_object

MINE = """
import numpy as np
print("loading")
def moments(x):
    return {"scale": x.var(axis=-1) / x.mean(axis=-1)}
def mean(shape, scale):
    return shape * scale
"""
SMALL = 'model = "poisson"\nn = 5\nreplicates = 4\n[theta]\nrate = 2\n'


def run(folder, text, encoding="utf-8", **options):
    (folder / "my.py").write_text(MINE)
    (folder / "study.toml").write_text(text, encoding=encoding)
    return run_study_file(folder / "study.toml", **options)


def test_a_file_gives_what_the_call_gives(tmp_path, capsys):
    text = """
    n = [10, 20]
    replicates = 1e1
    seed = 4
    level = 0.9
    [model]
    family = "gamma"
    restrict = { shape = [0.5, inf] }
    derive = { mean = "my.py:mean" }
    [grid]
    shape = [1, 2]
    [[scenarios]]
    scale = 1
    [[scenarios]]
    scale = 3
    [estimators]
    profile = { interval = "profile" }
    moments = "my.py:moments"
    fast = { function = "my.py:moments", batched = true }
    null = { model = { family = "gamma", fix = { shape = 1 } } }
    """
    study = run(tmp_path, text, "utf-8-sig", out=tmp_path / "out")
    assert capsys.readouterr().out == ""
    gamma, moments = mlesim.models.gamma, load_object("my.py:moments", tmp_path)
    model = gamma.restrict(shape=mlesim.interval(0.5, np.inf))
    called = mlesim.simulate(
        model.derive(mean=lambda shape, scale: shape * scale),
        mlesim.grid(scale=[1, 3], shape=[1, 2]),
        n=[10, 20],
        replicates=10,
        seed=4,
        level=0.9,
        estimators={
            "profile": mlesim.mle("profile"),
            "moments": moments,
            "fast": mlesim.batched(moments),
            "null": gamma.fix(shape=1),
        },
    )
    pd.testing.assert_frame_equal(study.estimates, called.estimates)
    pd.testing.assert_frame_equal(mlesim.load(tmp_path / "out/store").estimates, called.estimates)


@pytest.mark.parametrize("data", ['"arms.csv"', "{ treated = [0, 1] }"])
def test_a_censored_regression(tmp_path, data):
    (tmp_path / "arms.csv").write_text("treated;note\n0;control\n1;\n")
    text = f"""
    n = 20
    replicates = 3
    store = "kept"
    theta = {{ Intercept = 0, treated = 0.5, shape = 1.5 }}
    grid.at = [1, 2]
    [model]
    family = "weibull"
    censored = {{}}
    regression = {{ formula = "time ~ treated", data = {data} }}
    """
    sample = run(tmp_path, text).sample(scenario=0)
    assert sample.time.max() == 1 and sample.treated.sum() == 10
    assert run(tmp_path, text.replace("replicates = 3", "replicates = 5")).replicates == 5
    assert mlesim.load(tmp_path / "kept").factors == ["at"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SMALL.replace("replicates", "replicats"), "Did you mean 'replicates'"),
        (SMALL.replace("[theta]", "[thetas]"), "Did you mean 'theta'"),
        (SMALL.replace("rate", "rat"), "Did you mean 'rate'"),
        (SMALL.replace("n = 5\n", ""), "needs the key 'n'"),
        (SMALL + "seed = 1", "Move it above"),
        (SMALL + "[grid]\nrate = [1]", "two of"),
        (SMALL.replace("= 2", "= [1, 2]"), r"under \[grid\]"),
        (SMALL.replace('"poisson"', "poisson"), "not valid TOML.*line 1"),
        (SMALL.replace('"poisson"', '{ family = "poisson", fixed = {} }'), "Did you mean 'fix'"),
        (SMALL + '[estimators]\na = { intervall = "wald" }', "Did you mean 'interval'"),
        (SMALL + '[estimators]\na = "my.py:moment"', "Did you mean 'moments'"),
        (SMALL + '[estimators]\na = "my.py"', "my.py:fit"),
        (SMALL + '[estimators]\na = "absent.py:fit"', "no file"),
        (SMALL + '[estimators]\na = { function = "my.py:moments", batched = "no" }', "true or"),
        (
            SMALL.replace(
                '"poisson"',
                '{ family = "poisson", regression = { formula = "y ~ x", groups = "g", '
                "data = { x = { a = 0.5, b = 0.5 } } } }",
            ),
            "independent rows, which have no groups",
        ),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(mlesim.InputError, match=message):
        run(tmp_path, text)


def test_an_unreadable_file_says_why(tmp_path):
    with pytest.raises(mlesim.InputError, match="Save it as UTF-8"):
        run(tmp_path, SMALL, "utf-16")
    with pytest.raises(mlesim.InputError, match="cannot be read"):
        run_study_file(tmp_path / "absent.toml")


def test_a_users_file_is_reloaded_when_edited_and_its_errors_have_a_line(tmp_path):
    path = tmp_path / "own.py"
    for number in (1, 2):
        path.write_text(f"value = {number}")
        assert load_object(f"{path}:value") == number
    path.write_text("value = 1\n1 / 0")
    with pytest.raises(mlesim.InputError, match=r"ZeroDivisionError.*line 2"):
        load_object(f"{path}:value")
    assert load_object("numpy.linalg:norm") is np.linalg.norm


def test_a_formula_with_a_dot_gets_every_column_of_a_file_in_any_encoding(tmp_path):
    (tmp_path / "rows.csv").write_text("y,dávka,věk\n1,0,1\n2,1,5\n3,2,2\n", encoding="cp1250")
    (tmp_path / "study.toml").write_text(
        'n = 9\nreplicates = 1\ntheta = {}\n[model]\nfamily = "poisson"\n'
        'regression = { formula = "y ~ .", data = "rows.csv", encoding = "cp1250" }'
    )
    model = read_study_file(tmp_path / "study.toml")["model"]
    assert list(model.params) == ["Intercept", "dávka", "věk"]
