"""What each estimate is judged against: the true value, or the fitted model's pseudo-true one."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

from mlesim.distributions.base import Distribution
from mlesim.distributions.expressions import UNKNOWN
from mlesim.errors import InputError, one_of
from mlesim.simulation.estimators import Estimator
from mlesim.simulation.pseudo_truth import PseudoTruth
from mlesim.simulation.pseudo_truth_search import OBSERVATIONS, NoLimitError, find_pseudo_truth
from mlesim.simulation.sources import DataSource, Origin, fitted_namesakes

TRUE, PSEUDO_TRUE = "true", "pseudo_true"


def same_model(fitted: Origin, true: Origin) -> bool:
    return fitted is true or fitted.expression == true.expression != UNKNOWN


class Targets:
    """The targets of one estimator in one scenario."""

    def __init__(
        self, source: DataSource, estimator: Estimator, target: str, seed: int, observations: int
    ) -> None:
        self._source, self._seed, self._observations = source, seed, observations
        self._fitted = fitted = estimator.fitted_model
        #: Whether the estimator fits a model, and that is not the one that drew the data.
        self.misspecified = fitted is not None and not same_model(fitted, source.model)
        #: "true" or "pseudo_true", by name.
        self.kinds = dict.fromkeys(source.model.names, TRUE)
        if fitted is not None and self.misspecified:
            matched = _matched_names(source, fitted) if target == TRUE else set()
            self.kinds = {k: TRUE if k in matched else PSEUDO_TRUE for k in fitted.names}

    @cached_property
    def pseudo(self) -> PseudoTruth | None:
        """None unless the model is misspecified and its MLE has a limit."""
        if self._fitted is not None and self.misspecified:
            with suppress(NoLimitError):
                return find_pseudo_truth(self._source, self._fitted, self._seed, self._observations)
        return None

    @cached_property
    def pseudo_true(self) -> dict[str, tuple[float, float]]:
        """The pseudo-true targets, each with its Monte Carlo error; NaN if there is no limit."""
        names = [name for name, kind in self.kinds.items() if kind == PSEUDO_TRUE]
        if not names or self.pseudo is None:
            return dict.fromkeys(names, (math.nan, math.nan))
        return {name: (self.pseudo.values[name], self.pseudo.errors[name]) for name in names}

    @cached_property
    def values(self) -> dict[str, float]:
        truth, pseudo = self._source.truth, self.pseudo_true
        return {name: pseudo[name][0] if name in pseudo else truth[name] for name in self.kinds}

    @property
    def errors(self) -> dict[str, float]:
        return dict.fromkeys(self.kinds, 0.0) | {k: e for k, (_, e) in self.pseudo_true.items()}

    @property
    def sentence(self) -> str:
        """Which target each name has; empty if the estimator fits no other model."""
        if not self.misspecified:
            return ""
        return f"The targets are {in_words(self.kinds, self.values, self.errors)}."


def targets_for(
    source: DataSource,
    estimator: Estimator,
    target: str | None = TRUE,
    seed: int = 0,
    observations: int = OBSERVATIONS,
) -> Targets:
    """The estimator must be ready for `source.model`."""
    return Targets(source, estimator, read_target(target), seed, observations)


def read_target(target: object) -> str:
    return TRUE if target is None else one_of("target", target, (TRUE, PSEUDO_TRUE))


def require_fitted_model(target: str, estimators: Mapping[str, Estimator]) -> None:
    if target == PSEUDO_TRUE and all(e.is_user_function for e in estimators.values()):
        raise InputError(
            'target="pseudo_true" needs a model among the estimators, since a function does not '
            "say what it fits. For a function, give the values of mlesim.pseudo_true as the "
            "truth of a DataGenerator."
        )


def in_words(
    kinds: Mapping[str, str], values: Mapping[str, float] | None, errors: Mapping[str, float]
) -> str:
    """Such as "the true value of mean, and the pseudo-true values of shape = 1.5, scale = 2".

    A simulated value ends at the first digit of its Monte Carlo error, which follows it.
    """

    def shown(name: str) -> str:
        if values is None:
            return name
        if math.isnan(value := values.get(name, math.nan)):
            return f"{name} (none exists)"
        if not 0 < (error := errors.get(name, 0.0)) < math.inf:
            return f"{name} = {value:.6g}"
        places = max(-int(f"{error:.0e}".partition("e")[2]), 0)
        return f"{name} = {value:z.{places}f} (MCSE {error:.{places}f})"

    phrases = []
    for kind in (TRUE, PSEUDO_TRUE):
        if names := [shown(name) for name in kinds if kinds[name] == kind]:
            plural = "s" if len(names) > 1 else ""
            phrases.append(f"the {kind.replace('_', '-')} value{plural} of {', '.join(names)}")
    return ", and ".join(phrases)


def _matched_names(source: DataSource, fitted: Distribution) -> set[str]:
    true = source.with_likelihood()
    return source.truth.keys() - ([] if true is None else fitted_namesakes(fitted, true.model))
