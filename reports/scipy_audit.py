"""Audit the default `fit` of SciPy's distributions, and write the report in scipy-audit/.

python reports/scipy_audit.py
"""

import csv
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy
from audit_report import table, write_report
from scipy import stats

import mlesim
from mlesim.inference import Status
from mlesim.inference.multistart.search import Search

FOLDER = Path(__file__).with_name("scipy-audit")
N, REPLICATES = 100, 40
#: In log-likelihood. A gap of 0.1 is an error of 0.45 standard errors.
MARGIN = 0.1
PLACES = [(0, 1), (100, 15), (1000, 1), (1500, 400)]
SHAPES = {
    **dict.fromkeys(["norm", "cauchy", "logistic", "laplace", "gumbel_r", "gumbel_l"], ()),
    **dict.fromkeys(["hypsecant", "moyal", "expon", "uniform", "rayleigh", "maxwell"], ()),
    **dict.fromkeys(["halfnorm", "halflogistic", "levy"], ()),
    "t": (3,), "invgamma": (4,), "truncexpon": (4.7,), "genextreme": (-0.2,), "gamma": (3,),
    "weibull_min": (2,), "lognorm": (0.5,), "fisk": (4,), "genpareto": (0.2,), "invgauss": (0.5,),
    "invweibull": (4,), "loggamma": (2,), "genlogistic": (2,), "gennorm": (1.5,), "chi": (4,),
    "skewnorm": (3,), "exponnorm": (1.5,), "fatiguelife": (0.5,), "gompertz": (0.5,),
    "beta": (3, 4), "johnsonsu": (1, 1.5),
}  # fmt: skip

INTRODUCTION = f"""\
# An audit of SciPy's `fit`

Made by `python reports/scipy_audit.py` with SciPy {scipy.__version__}.
Each distribution's default `fit`, with every parameter free, was given {REPLICATES} simulated
samples of {N} values at each `loc, scale`.

A cell reads **a / b**:

- **a** fits are less likely than the parameters that the sample was drawn from, by over {MARGIN} in
  log-likelihood. No maximum can be, so this is a fault whatever the likelihood's shape. The worst
  sample of each linked cell is in [cases.csv](cases.csv). [reproduce.py](reproduce.py) fits those
  again, and needs only SciPy: run `python reproduce.py`, or `python reproduce.py gamma` for one
  distribution.
- **b** fits are that far below a finite maximum that mlesim found. It includes most of a.

A dot means that both are 0. SciPy's documentation warns that `fit` may not reach the maximum, and
offers start values and fixed parameters against that. This audit measures the defaults.

The last column is about the mathematics, and not about SciPy. *Unbounded*: mlesim found small
samples whose likelihood rises without end, so that an MLE can only mean an interior maximum, and a
fit that is more likely than mlesim's is not counted against either. *Limit*: the share of these
samples whose likelihood is highest as a parameter runs off to an edge, so that the data do not
determine it; they count for a alone. *Not identified*: two thetas give one distribution.
"""


class Counts(NamedTuple):
    below_truth: int
    below_maximum: int
    at_limit: int
    #: A row of cases.csv, or nothing if SciPy alone shows no fault.
    worst_case: list[str]


def audit_at(name: str, loc: float, scale: float) -> Counts:
    distribution, truth = getattr(stats, name), (*SHAPES[name], loc, scale)
    model = mlesim.from_scipy(distribution)
    estimators = {"mlesim": "mle", "scipy": distribution.fit}
    theta = dict(zip(model.params, truth, strict=True))
    study = mlesim.simulate(
        model, theta, n=N, replicates=REPLICATES, estimators=estimators, workers=1
    )
    fits = study.estimates.query("parameter == 'loc'").set_index(["estimator", "replicate"])
    ours, theirs = fits.loc["mlesim"], fits.loc["scipy", "loglik"].fillna(-np.inf)
    samples = [study.sample(replicate=k) for k in range(REPLICATES)]
    gaps = [distribution.logpdf(x, *truth).sum() for x in samples] - theirs
    worst_case = []
    for k in gaps[gaps > MARGIN].replace(np.inf, 0).sort_values(ascending=False).index:
        if shows_fault(distribution, samples[k], truth):
            worst_case = [name, *(" ".join(map(str, v)) for v in (truth, samples[k].tolist()))]
            break
    missed = (ours["status"] == "ok") & (ours["loglik"] - theirs > MARGIN)
    at_limit = int((ours["status"] == "boundary").sum())
    return Counts(int((gaps > MARGIN).sum()), int(missed.sum()), at_limit, worst_case)


def shows_fault(distribution: stats.rv_continuous, x: np.ndarray, truth: tuple[float, ...]) -> bool:
    """Whether SciPy alone shows the fault."""
    try:
        fitted = distribution.fit(x)
    except stats.FitError:
        return False
    return not distribution.logpdf(x, *fitted).sum() > distribution.logpdf(x, *truth).sum() - MARGIN


def mathematics(name: str, cells: list[Counts]) -> str:
    model = mlesim.from_scipy(getattr(stats, name))
    theta = dict(zip(model.params, (*SHAPES[name], 0, 1), strict=True))
    model = model.prepared()
    tiny = model.draw(np.random.default_rng(0), model.at(theta)[1], 24, len(theta) + 2)
    with np.errstate(all="ignore"):
        climbs = Search(model, tiny).many_climbs(np.arange(tiny.count))[0]
    notes = ["unbounded"] if (climbs.status == Status.NO_MLE).any() else []
    if share := sum(cell.at_limit for cell in cells) / (len(cells) * REPLICATES):
        notes.append(f"limit in {share:.0%}")
    if "not identified" in mlesim.verify(model, theta, properties=["model"])["model"].reason:
        notes.append("not identified")
    return ", ".join(notes)


def row(name: str) -> tuple[list[str], list[list[str]]]:
    with warnings.catch_warnings(action="ignore"):
        cells = [audit_at(name, *place) for place in PLACES]
        texts = [f"`{name}({', '.join(map(str, SHAPES[name]))})`"]
        for cell in cells:
            first = f"[{cell.below_truth}](cases.csv)" if cell.worst_case else cell.below_truth
            clean = not (cell.below_truth or cell.below_maximum)
            texts.append("." if clean else f"{first} / {cell.below_maximum}")
        texts.append(mathematics(name, cells))
    return texts, [cell.worst_case for cell in cells if cell.worst_case]


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        rows, cases = zip(*pool.map(row, SHAPES), strict=True)
    with (FOLDER / "cases.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["distribution", "truth", "sample"])
        writer.writerows(case for own in cases for case in own)
    faulty = map(bool, cases)
    header = ["distribution", *(f"{loc}, {scale}" for loc, scale in PLACES), "likelihood"]
    summary = (
        f"**{sum(faulty)} of {len(rows)} distributions gave a fit less likely than the truth.**"
    )
    write_report(FOLDER, INTRODUCTION, summary, table(header, rows))
