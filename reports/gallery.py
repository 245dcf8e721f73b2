"""Rebuild the gallery and its index: python reports/gallery.py"""

import io
import shutil
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

import mlesim
from mlesim import models

HERE = Path(__file__).parent
GALLERY = HERE / "gallery"
INTRODUCTION = """\
# Gallery

Every figure and verdict here comes from data that mlesim simulated, or from a textbook count.
`python reports/gallery.py` rebuilds them all; [that script](gallery.py) holds the code of each.
[Plots and reports](../docs/plots.md) says how to read and make each kind of figure.

See also the audits of [SciPy's fitters](scipy-audit/) and of [five more libraries](library-audit/),
and three [short studies](studies/).
"""


def picture(figure: Figure, name: str, description: str) -> str:
    """Save the figure with a palette, at a third of the size, and return its Markdown."""
    path, full = GALLERY / name, io.BytesIO()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(full, format="png", dpi=130)
    Image.open(full).convert("RGB").quantize(256, dither=Image.Dither.NONE).save(path)
    return f"![{description}](gallery/{name})"


def side_by_side(*plots) -> Figure:
    """One row of panels, each given as a result, a kind and perhaps a parameter."""
    figure = Figure((4.8 * len(plots), 3.9), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.1, h_pad=0.1, wspace=0.04)
    for ax, (result, *choice) in zip(figure.subplots(1, len(plots)), plots, strict=True):
        result.plot(*choice, ax=ax)
    return figure


def verified(name: str, check: mlesim.Verification) -> str:
    return picture(check.plot(), f"{name}/overview.png", f"{check.title}. {check.summary}")


def gamma() -> list[str]:
    check = mlesim.verify("gamma", {"shape": 2, "scale": 3})
    check.save(GALLERY / "gamma")
    return [
        "## A correct MLE",
        "The MLE of a gamma shape is biased and skewed in small samples, and both faults fade as "
        "theory says. `mlesim verify gamma shape=2 scale=3 --out report` writes "
        "[this whole report](gallery/gamma/); open its `index.html` in a browser.",
        f"![{check.title}. {check.summary}](gallery/gamma/overview.png)",
    ]


def binomial() -> list[str]:
    model = models.binomial.fix(trials=10)
    fit = mlesim.fit(model, [4])
    limited = mlesim.fit(model.restrict(p=mlesim.interval(0, 0.3)), [4])
    figure = side_by_side((fit, "likelihood"), (fit, "log_likelihood"), (limited, "likelihood"))
    return [
        "## Four cases in ten people",
        f"The likelihood and its logarithm both peak at {fit.params['p']:g}. If p is known to be "
        "at most 0.3, the best value is that edge, where the slope is not zero.",
        picture(figure, "binomial/likelihood.png", "The binomial likelihood"),
    ]


def person_years() -> list[str]:
    people = pd.DataFrame({"events": [1, 0, 3, 4], "years": [15, 25, 50, 70]})
    fit = mlesim.fit(models.poisson.fix(exposure="years"), people)
    study = mlesim.simulate(fit.model, fit.theta, n=[4, 16, 64, 256], replicates=4000)
    figure = side_by_side((fit, "likelihood"), (study, "histogram"), (study, "coverage"))
    return [
        "## A rate from unequal person-years",
        f"Eight events in 160 person-years give the rate {fit.params['rate']:.3g}, with the "
        f"standard error {fit.se['rate']:.4g}. So few events leave the likelihood lopsided and the "
        "Wald interval short of its 95%; repeating the four groups mends both.",
        picture(figure, "rate/likelihood.png", "The likelihood of a rate, and its sampling law"),
    ]


def comparison() -> list[str]:
    def moments(x):
        mean, variance = x.mean(axis=1), x.var(axis=1)
        return {"shape": mean**2 / variance, "scale": variance / mean}

    estimators = {
        "mle": "mle",
        "mle, profile": mlesim.mle(interval="profile"),
        "moments": mlesim.batched(moments),
    }
    settings = {"n": [15, 50, 200], "replicates": 4000, "estimators": estimators}
    study = mlesim.simulate("gamma", {"shape": 2, "scale": 3}, **settings)
    grid = mlesim.simulate("gamma", mlesim.grid(shape=[0.5, 2, 8], scale=[3]), **settings)
    rows = [
        [(study, "rmse", "scale"), (study, "comparison", "scale"), (grid, "relative_bias")],
        [(study, "lollipop", "scale"), (study, "zip", "scale"), (study, "coverage", "scale")],
    ]
    return [
        "## Estimators compared",
        "Maximum likelihood against the method of moments for a gamma law, and Wald against "
        "profile intervals, all on the same samples.",
        *(
            picture(side_by_side(*row), f"comparison/{name}.png", f"The estimators' {name}")
            for name, row in zip(("errors", "intervals"), rows, strict=True)
        ),
    ]


def neyman_scott() -> mlesim.JointModel:
    """Pairs that each have a mean of their own, which the likelihood is maximised over."""

    def loglik(pairs, sigma):
        squares = np.sum((pairs[:, 0] - pairs[:, 1]) ** 2) / 2
        return -2 * len(pairs) * np.log(sigma) - squares / (2 * sigma**2)

    def sample(rng, n, sigma):
        return rng.normal(size=(n, 1)) + sigma * rng.normal(size=(n, 2))

    params = {"sigma": mlesim.positive}
    return mlesim.JointModel(loglik=loglik, sample=sample, params=params, name="Neyman-Scott")


def hodges(x):
    mean = x.mean()
    return {"mu": mean if abs(mean) > len(x) ** -0.25 else 0.0}


def sample_mean(x):
    return {"loc": x.mean()}


def exceptions() -> list[str]:
    cases = {
        "uniform": (
            "The end of a uniform law",
            "The estimate is the largest value. It converges faster than any regular MLE, but "
            "always from below, and is never normal.",
            mlesim.verify("uniform", {"upper": 3}),
        ),
        "neyman-scott": (
            "Neyman and Scott's pairs",
            "Each pair brings a new unknown mean, so the MLE of sigma settles on the wrong value.",
            mlesim.verify(neyman_scott(), {"sigma": 1}),
        ),
        "hodges": (
            "Hodges' estimator",
            "A mean that is rounded to zero when it is near zero beats the Cramér-Rao bound at "
            "that one point, and pays for it nearby.",
            mlesim.verify(models.normal.fix(sigma=1), {"mu": 0}, estimator=hodges),
        ),
        "cauchy-mean": (
            "The mean of a Cauchy sample",
            "The mean of any number of Cauchy values scatters as widely as one of them.",
            mlesim.verify(models.cauchy.fix(scale=1), {"loc": 0}, estimator=sample_mean),
        ),
    }
    blocks = ["## Famous exceptions"]
    for name, (title, story, check) in cases.items():
        blocks += [f"### {title}", f"{story} **{check.summary}**", verified(name, check)]
    return blocks


if __name__ == "__main__":
    shutil.rmtree(GALLERY, ignore_errors=True)
    blocks = [*gamma(), *binomial(), *person_years(), *comparison(), *exceptions()]
    wrapped = [
        block if block.startswith("!") else textwrap.fill(block, 100, break_on_hyphens=False)
        for block in blocks
    ]
    (HERE / "README.md").write_text("\n".join([INTRODUCTION, "\n\n".join(wrapped), ""]), "utf-8")
