"""`mlesim sample-size`."""

from typing import Annotated

import mlesim
from mlesim.cli import arguments, options
from mlesim.cli.console import running
from mlesim.cli.formulas import Formulas, with_covariates


def sample_size(
    model: options.ModelName,
    parameter: Annotated[str, options.text("The parameter, or the test, to detect.", "NAME")],
    theta: options.Theta = None,
    power: Annotated[float, options.text("The chance of rejecting the null.", "P")] = 0.8,
    null: Annotated[float, options.text("The parameter's value under the null.", "VALUE")] = 0.0,
    estimator: options.Estimator = None,
    method: options.Method = None,
    se: options.Se = None,
    interval: options.Interval = None,
    fix: options.Fix = None,
    formula: options.Formula = None,
    covariates: options.Covariates = None,
    groups: options.Groups = None,
    random: options.Random = None,
    regression: options.Regression = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    json: options.Json = False,
) -> None:
    """Find the least n that gives a test its power.

    \b
    mlesim sample-size normal mu=0.5 sigma=1 --parameter mu
    """
    with running(json) as console:
        formulas = Formulas.of(formula, groups, random, regression)
        result = mlesim.sample_size(
            with_covariates(arguments.origin_named(model, fix), formulas, covariates),
            arguments.scenario(theta),
            parameter,
            power=power,
            null=null,
            estimator=arguments.estimator_named(estimator, method=method, se=se, interval=interval),
            seed=seed,
            workers=workers,
        )
        console.show(result.__repr__, result.to_dict)
