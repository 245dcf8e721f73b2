"""The options that turn a model into a regression."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mlesim.cli import arguments
from mlesim.errors import InputError, one_of

if TYPE_CHECKING:
    from mlesim.distributions import Distribution
    from mlesim.simulation.sources import Origin

_SETTINGS = ("exposure", "offset", "on", "link")


@dataclass(frozen=True)
class Formulas:
    main: str
    #: The other arguments of `regression`.
    options: dict[str, Any]

    @staticmethod
    def of(
        formulas: Sequence[str] | None,
        groups: str | None,
        random: str | None,
        settings: Sequence[str] | None,
    ) -> Formulas | None:
        """The first formula is the main one. Each later one has a parameter on its left side."""
        from mlesim.distributions.regression.formula import sides

        options: dict[str, Any] = arguments.pairs(settings, "--regression link=probit")
        for name in options:
            one_of("A name in --regression", name, _SETTINGS)
        options |= {k: v for k, v in (("groups", groups), ("random", random)) if v}
        if not formulas:
            if options:
                raise InputError(f'{min(options)} needs a formula, as in --formula "y ~ x".')
            return None
        sides(formulas[0])
        further = dict(map(sides, formulas[1:]))
        if len(further) < len(formulas) - 1:
            raise InputError("Two formulas are for the same parameter; keep one.")
        return Formulas(formulas[0], options | ({"formulas": further} if further else {}))

    def variables(self, columns: Collection[str] = ()) -> tuple[list[str], list[str]]:
        """The columns that are read beside the response, and those of them that are labels."""
        from mlesim.distributions.regression.variables import regression_variables

        return regression_variables(self.main, self.options, columns)

    def regression(self, model: Distribution, data: Any) -> Distribution:
        from mlesim.distributions.regression import regression

        return regression(model, self.main, data, **self.options)


def with_covariates(origin: Origin, formulas: Formulas | None, covariates: str | None) -> Origin:
    """The model to simulate from, where no data are fitted."""
    from mlesim.simulation.study_file import covariates_named

    if formulas is None and covariates is None:
        return origin
    if formulas is None or covariates is None:
        raise InputError(
            "To simulate a regression, give both --formula and --covariates, which is a data file "
            "or a function as FILE.py:NAME."
        )
    model = arguments.with_likelihood(origin)
    return formulas.regression(
        model, covariates_named(covariates, model, formulas.main, formulas.options)
    )
