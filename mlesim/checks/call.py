"""A call of `verify` as Python source, for the lines that reproduce its findings."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mlesim.checks.wording import function_source, has_source, source
from mlesim.distributions.expressions import UNKNOWN
from mlesim.simulation.estimators import Estimator
from mlesim.simulation.sources import Origin


def _written(value: Any, placeholder: str) -> str:
    return source(value) if has_source(value) else placeholder


@dataclass(frozen=True)
class Call:
    model: str
    theta: str
    estimator: str
    #: The model that the estimator fits, with its constants.
    fitted: str
    objective: str | None
    #: The other options, with None for those at their defaults.
    options: Mapping[str, Any]

    @staticmethod
    def of(
        model: Origin,
        theta: Mapping[str, Any],
        estimator: Estimator,
        misspecified: bool,
        objective: object,
        options: Mapping[str, Any],
    ) -> Call:
        """Any model of the user's own is called `model`, so a second one needs another name.

        A theta that holds an object, such as a lambda or a frozen distribution, is called `theta`.
        """
        own, method = estimator.fitted_model, estimator.expression
        fitted = UNKNOWN if own is None else own.expression
        if own is not None and fitted == UNKNOWN:
            fitted, method = ("fitted", "estimator") if misspecified else (model.expression, method)
            constants = [
                f"{name!r}: {_written(theta[name], f'theta[{name!r}]')}"
                for name in own.constants
                if name in theta
            ]
            fitted += f".fix(**{{{', '.join(constants)}}})" if constants else ""
        function = None if objective is None else function_source(objective, "objective")
        return Call(model.expression, _written(theta, "theta"), method, fitted, function, options)

    def __str__(self) -> str:
        estimator = None if self.estimator == '"mle"' else self.estimator
        options = {"estimator": estimator, "objective": self.objective, **self.options}
        written = "".join(f", {key}={value}" for key, value in options.items() if value is not None)
        return f"mlesim.verify({self.model}, {self.theta}{written})"
