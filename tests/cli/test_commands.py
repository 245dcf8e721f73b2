import json
import math
import os
import subprocess
import sys

import numpy as np
import pytest

import mlesim
from mlesim.cli import main
from mlesim.cli.console import Console

ESTIMATORS = """
import os

print("loading")

def chatty(x):
    print("fitting")
    os.write(1, b"from C")
    return {"rate": 1 / x.mean()}

def doubled(x):
    return {"rate": 2 / x.mean()}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my.py").write_text(ESTIMATORS)
    (tmp_path / "life.csv").write_text(
        "Rig;Hours;Status\nA;1,5;2\nA;4;1\nB;99;2\nA;2,5;2\nA;8;2\n", encoding="utf-16"
    )
    return tmp_path


@pytest.fixture
def run(capsys):
    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        out, err = capsys.readouterr()
        assert "Traceback" not in err
        return stop.value.code, out, err

    return run


def in_a_process(line, *flags):
    command = [sys.executable, *flags, "-m", "mlesim", *line.split()]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)


def imported(result):
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_help_imports_no_heavy_library():
    result = in_a_process("--help", "-X", "importtime")
    assert result.returncode == 0
    assert "verify" in result.stdout
    assert "typer" in imported(result)
    assert not imported(result) & {"numpy", "scipy", "pandas", "matplotlib", "llvmlite"}


def test_json_stands_alone_whatever_the_estimator_prints(folder):
    (folder / "my.py").write_text(ESTIMATORS + "import atexit\natexit.register(print, 'leaving')")
    line = "verify exponential rate=2 --estimator my.py:chatty --properties maximum --json"
    result = in_a_process(line, "-X", "importtime")
    assert result.returncode == 0
    assert json.loads(result.stdout)["properties"]["maximum"]["verdict"] == "holds"
    assert "leaving" in result.stderr
    assert "matplotlib" not in imported(result)
    assert "\x1b[" not in result.stderr


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar(monkeypatch):
    leader, follower = os.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with open(follower, "w", encoding="utf-8") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        with Console(sys.stdout, False, None).progress() as progress:
            progress(1, 2, "[n = 100]")
        print("END", file=terminal, flush=True)
        shown = b""
        while b"END" not in shown:
            shown += os.read(leader, 65536)
    assert b"100%" in shown
    os.close(leader)


def test_version_and_models(run):
    assert run("--version")[:2] == (0, f"mlesim {mlesim.__version__}\n")
    assert "--fix trials=" in run("models")[1]
    assert list(json.loads(run("models --json")[1])["gamma"]["params"]) == ["shape", "scale"]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("--properties model,maximum", 0),
        ("--properties maximum --estimator my.py:doubled", 1),
        ("--properties efficiency --estimator my.py:chatty --max-fits 20", 3),
    ],
)
def test_exit_status_of_verify(run, options, status):
    found, out, _ = run(f"verify Exponential rate = 1/2 {options} --json")
    assert found == status
    assert json.loads(out)["ok"] is (status == 0)
    assert json.loads(out)["theta"] == {"rate": 0.5}


def test_fit_of_filtered_censored_times(run):
    status, out, err = run("fit exponential life.csv --event status=2 --where rig=a --json")
    assert status == 0
    assert json.loads(out)["params"]["rate"] == pytest.approx(3 / 16)
    assert json.loads(out)["se"]["rate"] == pytest.approx(math.sqrt(3) / 16)
    assert "Read 4 rows" in err


def test_fit_with_a_constant_from_a_column(run, folder):
    (folder / "cases.csv").write_text("cases,Years\n3,100\n5,60\n")
    fit = json.loads(run("fit poisson cases.csv --fix exposure=years --json")[1])
    assert fit["params"]["rate"] == pytest.approx(8 / 160)
    assert "intervals" in run("fit poisson cases.csv --column cases --fix exposure=80")[1]


def test_the_proposed_command_fits_grouped_life_data(run, folder, monkeypatch):
    (folder / "grouped.csv").write_text("time,event,count\n120,1,1\n340,1,2\n800,0,45\n")
    line = "fit exponential grouped.csv --json"
    monkeypatch.setattr(sys, "argv", ["mlesim", *line.split()])
    status, _, err = run(line)
    assert status == 2
    fit = json.loads(run(err.splitlines()[-1].strip().removeprefix("mlesim"))[1])
    assert fit["n"] == 48
    assert fit["params"]["rate"] == pytest.approx(3 / (120 + 2 * 340 + 45 * 800))


@pytest.mark.parametrize(("low", "high"), [("<2", ">=2"), ("<=1", ">1")])
def test_the_signs_of_censored_counts_are_taken_literally(run, folder, low, high):
    (folder / "tries.csv").write_text(f"tries,n\n{low},1\n{high},3\n")
    fit = json.loads(run("fit geometric tries.csv --censored --count n --json")[1])
    assert fit["params"]["p"] == pytest.approx(1 / 4)


@pytest.mark.parametrize(
    ("line", "status"), [("--help", 0), ("fit normal x.csv", 0), ("fit normal absent.csv", 2)]
)
def test_a_closed_pipe_changes_no_exit_status(folder, line, status):
    (folder / "x.csv").write_text("1\n2\n4\n")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "mlesim", *line.split()]
    assert subprocess.run(command, stdout=writer, stderr=writer, check=False).returncode == status
    os.close(writer)


def test_performance_pools_no_methods_unasked(run, folder):
    (folder / "results.csv").write_text("method,estimate\nA,1\nA,2\nB,5\nB,7\n", "cp932")
    status, _, err = run("performance results.csv --true 1 --encoding cp932")
    assert status == 2
    assert "--estimate estimate --by method" in err


def test_fit_of_intervals(run, folder):
    (folder / "seen.csv").write_text("from,to\n,1\n1,\n1,\n1,\n")
    fit = json.loads(run("fit exponential seen.csv --left from --right to --json")[1])
    assert fit["params"]["rate"] == pytest.approx(-math.log(3 / 4))


@pytest.mark.parametrize("line", ["fit normal same.csv", "verify normal --data same.csv"])
def test_a_failed_fit_exits_with_1(run, folder, line):
    (folder / "same.csv").write_text("2\n2\n2\n")
    status, out, _ = run(f"{line} --out report")
    assert status == 1
    assert "no_mle" in out
    assert "no estimate exists" in (folder / "report" / "index.html").read_text()


def test_verify_at_the_fit_to_a_file(run, folder):
    line = "verify exponential --data life.csv --column hours --properties model --seed 5"
    status, out, _ = run(f"{line} --json --out report")
    result = json.loads(out)
    assert status == 0
    assert result["theta"]["rate"] == result["fit"]["params"]["rate"] == pytest.approx(5 / 115)
    assert (result["finite_sample"]["n"], result["finite_sample"]["seed"]) == (5, 5)
    assert json.loads((folder / "report" / "result.json").read_text()) == result
    page = (folder / "report" / "index.html").read_text()
    assert page.index("At your n = 5") < page.index("As n grows without end")


def test_verify_goes_on_where_n_is_too_large_to_simulate(run, folder):
    (folder / "huge.csv").write_text("x,n\n1,4e12\n3,1e12\n")
    status, out, err = run("verify exponential --data huge.csv --count n --properties model --json")
    assert status == 0
    assert json.loads(out)["theta"]["rate"] == pytest.approx(5 / 7)
    assert json.loads(out)["finite_sample"] is None
    assert "no check at your n" in err


def test_run_gives_what_simulate_does(run, folder):
    (folder / "study.toml").write_text(
        'model = "exponential"\nn = 10\nreplicates = 50\nseed = 3\n[theta]\nrate = 2\n'
    )
    status, out, _ = run("run study.toml --json --out report")
    study = mlesim.simulate("exponential", {"rate": 2}, n=10, replicates=50, seed=3)
    assert status == 0
    assert json.loads(out)["performance"] == study.to_dict()["performance"]
    assert (folder / "report" / "index.html").is_file()
    assert mlesim.load(folder / "report" / "store").replicates == 50


def test_performance_counts_a_missing_estimate_as_a_failure(run, folder):
    (folder / "results.csv").write_text(
        "Method;B;truth\nmean;NA;1\nmean;1,5;1\nmean;2,5;1\nmedian;0;1\nmedian;1;1\n"
    )
    line = "performance results.csv --estimate b --true truth --by method"
    rows = json.loads(run(f"{line} --json")[1])
    found = {(row["method"], row["measure"]): row["value"] for row in rows}
    assert (found["mean", "bias"], found["median", "bias"]) == (1, -0.5)
    assert found["mean", "failure_rate"] == pytest.approx(1 / 3)
    assert "-0.50 (0.50)" in run(line)[1]


def test_the_published_fit_and_table(run, shared_data):
    fit = json.loads(run(f"fit weibull {shared_data}/groundbeef.csv --json")[1])
    np.testing.assert_allclose(list(fit["params"].values()), [2.185885, 83.34768], rtol=1e-3)
    line = f"performance {shared_data}/MIsim.csv --estimate b --se se --true 0.5 --by method"
    assert "0.0168 (0.0048)" in run(line)[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("verify gama shape=2 scale=3", "Did you mean 'gamma'"),
        ("verify gamma shape=2", "needs a value for scale"),
        ("verify gamma shape=-2 scale=3", "outside its domain"),
        ("verify gamma shape=2,5 scale=3", "decimal point"),
        ("verify gamma shape=two scale=3", "must be a number"),
        ("verify gamma shape=2 shape=3", "given twice"),
        ("verify gamma 2 3", "NAME=VALUE"),
        ("verify gamma life.csv", "--data life.csv"),
        ("verify gamma shape=2 scale=3 --column hours", "need --data"),
        ("verify gamma shape=2 --data life.csv", "--fix shape=2"),
        ("verify gamma shape=2 scale=3 --estimator my.py:chaty", "Did you mean 'chatty'"),
        ("verify gamma shape=2 scale=3 --out my.py", "not a folder"),
        ("verify gamma shape=2 scale=3 --seed x", "--seed"),
        ("verify broken.py:model rate=1", "ZeroDivisionError"),
        ("verify my.py:chatty rate=1", "mlesim.Model"),
        ("fit gamma absent.csv", "absent.csv: It cannot be opened"),
        ("fit gamma life.csv", "--column"),
        ("fit gamma life.csv --column hour", "Did you mean 'Hours'"),
        ("fit beta life.csv --column hours", "1.5 in row 2"),
        ("fit gamma life.csv --column hours --event status", "--event 'Status=VALUE'"),
        ("performance life.csv --estimate rig", "Row 2, column 'Rig' holds 'A'"),
        ("run life.csv", "life.csv"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(run, folder, line, message):
    (folder / "broken.py").write_text("1 / 0")
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert message in err


def test_a_crash_is_not_taken_for_a_verdict(monkeypatch, capsys):
    monkeypatch.setattr("mlesim.cli.arguments.origin_named", divmod)
    with pytest.raises(SystemExit) as stop:
        main(["fit", "gamma", "life.csv"])
    assert stop.value.code == 70
    assert "fault in mlesim" in capsys.readouterr().err


@pytest.mark.parametrize("method", ["", "A,"])
def test_failed_fits_count_wherever_they_stand_in_a_file(method, folder, run):
    rows = [",", "0.4,0.1", ",", "0.6,0.1", "0.5,0.1", "0.7,0.1", "0.3,0.1", ","]
    lines = ["method," * bool(method) + "b,se", *(method + row for row in rows)]
    (folder / "results.csv").write_text("\n".join(lines) + "\n")
    _, out, _ = run("performance results.csv --estimate b --se se --measures failure_rate --json")
    assert json.loads(out)[0]["value"] == 3 / 8
