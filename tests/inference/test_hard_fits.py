import json
from pathlib import Path

import pandas as pd
import pytest

import mlesim

# Synthetic samples whose finite answers were polished in 100-digit arithmetic.
CASES = json.loads(Path(__file__).with_name("hard_fits.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_hard_fit(case):
    try:
        fit = mlesim.fit(case["family"], case["data"])
    except mlesim.InputError:
        assert "InputError" in case["status"]
        return
    assert fit.status in case["status"]
    if "params" in case:
        assert fit.loglik == pytest.approx(case["loglik"], abs=1e-6)
        for name, value in case["params"].items():
            assert fit.params[name] == pytest.approx(value, abs=1e-5 * fit.se[name], rel=0)
    if "se" in case:
        assert fit.se == pytest.approx(case["se"], rel=1e-4, abs=0)


@pytest.mark.parametrize(
    ("family", "estimates", "errors", "loglik"),
    [
        ("weibull", [2.185885, 83.34768], [0.10458, 2.52686], -1255.225),
        ("gamma", [4.009559, 1 / 0.05443907], [0.34145], -1253.625),
        ("lognormal", [4.16937, 0.53661], [0.03367, 0.02381], -1261.319),
    ],
)
def test_fits_published_by_fitdistrplus(shared_data, family, estimates, errors, loglik):
    fit = mlesim.fit(family, pd.read_csv(shared_data / "groundbeef.csv"))
    assert list(fit.params.values()) == pytest.approx(estimates, rel=1e-3)
    assert list(fit.se.values())[: len(errors)] == pytest.approx(errors, rel=3e-3)
    assert fit.loglik == pytest.approx(loglik, abs=1e-3)
