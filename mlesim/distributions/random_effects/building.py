"""From a regression's arguments, `groups` and `random` to a mixed model."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from mlesim.distributions.information.moments import score_distribution
from mlesim.distributions.information.scores import IntegratedScores
from mlesim.distributions.random_effects.grouping import ONE_FACTOR, RandomGroups, group_column
from mlesim.distributions.random_effects.model import MixedModel
from mlesim.distributions.random_effects.rules import NODES
from mlesim.distributions.regression.formula import Covariates, as_frame
from mlesim.distributions.regression.linear import LinearPredictor
from mlesim.distributions.regression.model import RegressionModel
from mlesim.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

#: The most effects for each group. Five have 15 variances and correlations, whose Hessian takes
#: some seconds to compile. Each further effect multiplies the nodes of a quadrature by 7 or more.
MOST_LINEAR_EFFECTS, MOST_INTEGRATED_EFFECTS = 5, max(NODES)


def with_random_effects(
    regression: Callable[[Any], RegressionModel], data: Any, groups: Any, random: Any
) -> MixedModel:
    """`regression` gives the model without its random effects, from a table."""
    if isinstance(groups, list | tuple) and len(groups) == 1:
        (groups,) = groups
    if isinstance(groups, list | tuple | set) and {*map(type, groups)} == {str} and len(groups) < 5:
        raise InputError(f"groups={groups!r} names {len(groups)} factors. {ONE_FACTOR}")
    if not isinstance(groups, str):
        raise InputError(
            'groups must name the column of the groups\' labels, as in groups="school", not be a '
            f"{type(groups).__name__}."
        )
    source = RandomGroups(data, groups) if callable(data) else None
    frame = source.pilot() if source else as_frame(data)
    label, conditional = group_column(frame, groups), regression(frame)
    if not conditional.prepared().independent_rows:
        raise InputError(
            "A test that stops at a number of failures ties the groups together, so it cannot have "
            "random effects. To fit its data, use censored(family) without the stopping rule."
        )
    effects = _effects(random, conditional.design.frame)
    if label in (*conditional.named_columns, *effects.variables):
        raise InputError(
            f"{label!r} labels the groups, so it cannot also be in a formula. Take it out."
        )
    model = MixedModel(conditional, label, effects, source)
    prepared = model.prepared()
    most = MOST_LINEAR_EFFECTS if prepared.is_linear else MOST_INTEGRATED_EFFECTS
    if len(effects.names) > most:
        raise InputError(
            f"random={random!r} makes {len(effects.names)} random effects for each group. The "
            f"limit is {MOST_LINEAR_EFFECTS} for a linear model, and {MOST_INTEGRATED_EFFECTS} "
            "otherwise."
        )
    if not prepared.is_linear:
        _require_smooth(prepared.conditional)
    return model


def _effects(random: Any, table: pd.DataFrame) -> Covariates:
    if not isinstance(random, str) or not (text := random.strip().removeprefix("~").strip()):
        raise InputError(f'random must be a formula\'s right side such as "1 + x", not {random!r}.')
    if "|" in text:
        raise InputError(
            f'random={random!r} must hold only the terms, as in random="1 + x". {ONE_FACTOR}'
        )
    effects, matrix = Covariates.of(text, table)
    if not effects.names:
        raise InputError(
            f"random={random!r} has no terms. Leave out groups= for no random effects."
        )
    if len(effects.names) <= MOST_LINEAR_EFFECTS:
        LinearPredictor.of(matrix, effects.names, np.zeros(len(matrix)))  # Refuses collinear terms.
    return effects


def _require_smooth(conditional: RegressionModel) -> None:
    """Refuse a density with a kink or a jump in the predictor, which no rule here integrates."""
    family = conditional.row.family
    if family is None or family.support.discrete or family.constants.keys() - family.fixed.keys():
        return
    first = {name: float(column[0, 0]) for name, column in family.known_columns(1).items()}
    centre = np.array([domain.centre for domain in family.params.values()])
    scores = score_distribution(family.fix(**first).prepared(), centre)
    if isinstance(scores, IntegratedScores) and (
        scores.moves_support[0] or abs(scores.curvature[0, 0]) < scores.information[0, 0] / 2
    ):
        raise InputError(
            f"The log-density of {family.name} has a kink or a jump where the covariates act, so "
            "its random effects cannot be integrated out accurately. Use a smooth family, such as "
            "logistic or student_t in place of laplace."
        )
