"""`mlesim verify`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import mlesim
from mlesim.cli import arguments, options
from mlesim.cli.console import FAILED, Console, running
from mlesim.cli.data import fitted
from mlesim.cli.fit import described
from mlesim.cli.formulas import Formulas, with_covariates
from mlesim.errors import InputError

if TYPE_CHECKING:
    from mlesim.distributions import Distribution
    from mlesim.inference import Fit

_SECTIONS = "THE FIT\n\n{}\n\n\nAT YOUR n\n\n{}\n\n\nAS n GROWS WITHOUT END\n\n{}"


def verify(
    model: options.ModelName,
    theta: options.Theta = None,
    estimator: options.Estimator = None,
    method: options.Method = None,
    se: options.Se = None,
    interval: options.Interval = None,
    target: Annotated[
        str, typer.Option(help="Judge another model against: true or pseudo_true.", metavar="KIND")
    ] = "true",
    properties: Annotated[
        list[str] | None, typer.Option(help="Check only these properties.", metavar="NAME,...")
    ] = None,
    max_fits: Annotated[
        int | None, typer.Option(help="The most calls of the estimator.", metavar="N")
    ] = None,
    max_observations: Annotated[
        int | None, typer.Option(help="The most observations to simulate.", metavar="N")
    ] = None,
    min_n: Annotated[
        int | None, typer.Option(help="The smallest sample to give the estimator.", metavar="N")
    ] = None,
    max_n: Annotated[
        int | None, typer.Option(help="The largest sample to give the estimator.", metavar="N")
    ] = None,
    objective: Annotated[
        str | None,
        typer.Option(
            help="What the estimator maximises, if not the likelihood.", metavar="FILE.py:NAME"
        ),
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Give the full reason for every verdict.")
    ] = False,
    fix: options.Fix = None,
    formula: options.Formula = None,
    covariates: options.Covariates = None,
    groups: options.Groups = None,
    random: options.Random = None,
    regression: options.Regression = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    out: options.Out = None,
    json: options.Json = False,
    data: Annotated[
        Path | None,
        typer.Option(help="Fit this file, and check at its estimate and its n.", metavar="FILE"),
    ] = None,
    column: options.Column = None,
    event: options.Event = None,
    left: options.Left = None,
    right: options.Right = None,
    count: options.Count = None,
    censored: options.Censored = False,
    qualifier: options.Qualifier = None,
    where: options.Where = None,
    skip_missing: options.SkipMissing = False,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
) -> None:
    """Check by simulation whether the properties of an MLE hold.

    \b
    mlesim verify gamma shape=2 scale=3 --estimator my.py:fit
    mlesim verify weibull --data lifetimes.csv --column hours --out report
    mlesim verify poisson --data visits.csv --formula "visits ~ age + arm"
    """
    with running(json, out) as console:
        from mlesim.simulation.user_imports import load_object

        resolved = arguments.origin_named(model, fix)
        formulas = Formulas.of(formula, groups, random, regression)
        scenario = _scenario(theta)
        settings: dict[str, Any] = {
            "estimator": arguments.estimator_named(
                estimator, method=method, se=se, interval=interval
            ),
            "target": target,
            "properties": arguments.listed(properties),
            "max_fits": max_fits,
            "min_n": min_n,
            "max_n": max_n,
            "objective": objective and load_object(objective),
            "seed": seed,
            "workers": workers,
        }
        if max_observations is not None:
            settings["max_observations"] = max_observations
        columns = column, event, left, right, count, censored, qualifier
        form = {"sheet": sheet, "decimal": decimal, "encoding": encoding}
        if data is None:
            if any((*columns, where, skip_missing, *form.values())):
                raise InputError("The options that choose columns and rows need --data FILE.")
            resolved = with_covariates(resolved, formulas, covariates)
            with console.progress() as progress:
                check = mlesim.verify(resolved, scenario, **settings, progress=progress)
            console.show(check.details if verbose else check.__repr__, check.to_dict)
            console.save(check)
            raise typer.Exit(check.exit_status)

        from mlesim.io import Selection

        if covariates is not None:
            raise InputError("With --data the covariates are those of the file; omit --covariates.")
        known = _with_constants(arguments.with_likelihood(resolved), scenario)
        selection = Selection(*columns, arguments.filters(where), skip_missing)
        fit = fitted(known, formulas, data, form, selection, console, method=method or "ml", se=se)
        raise typer.Exit(_verify_fit(fit, settings, console, verbose, interval))


def _scenario(words: list[str] | None) -> dict[str, Any]:
    for word in words or ():
        if "=" not in word and Path(word).is_file():
            raise InputError(f"To verify at the fit to a file, write --data {word}.")
    return arguments.scenario(words)


def _with_constants(model: Distribution, scenario: dict[str, Any]) -> Distribution:
    for name in scenario:
        if name not in model.constants:
            raise InputError(
                f"With --data the parameters come from the fit. Leave {name} out, or if it is "
                f"known, write --fix {name}={scenario[name]}."
            )
    return model.fix(**scenario) if scenario else model


def _verify_fit(
    fit: Fit, settings: dict[str, Any], console: Console, verbose: bool, interval: str | None
) -> int:
    """Show the fit, how far it can be trusted at its own n, and the limits; return the status."""
    if not fit.success:
        console.show(fit.__repr__, lambda: {"ok": False, "properties": {}, "fit": fit.to_dict()})
        console.say("The fit failed, so there is no estimate to simulate from.")
        console.save(fit)
        return FAILED
    with console.progress() as progress:
        check = mlesim.verify(fit.model, fit.theta, **settings, progress=progress)
        try:
            at_n = fit.check(seed=settings["seed"], workers=settings["workers"], progress=progress)
        except InputError as error:  # Such as an n too large to simulate. The rest still stands.
            at_n = None
            console.say(f"There is no check at your n. {error}")
    console.show(
        lambda: _SECTIONS.format(
            described(fit, interval), at_n or "Not checked.", check.details() if verbose else check
        ),
        lambda: check.to_dict() | {"fit": fit.to_dict(), "finite_sample": at_n and at_n.to_dict()},
    )
    console.save(check, fit=fit, finite_sample=at_n)
    return int(check.exit_status)
