"""What an estimator is meant to maximise: its model's likelihood, or an objective of the user's."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.distributions import Distribution, Samples
from mlesim.distributions.domains import Domain
from mlesim.distributions.entries import array_name
from mlesim.distributions.joint import JointModel
from mlesim.distributions.parameters import Parameterized
from mlesim.distributions.signatures import wanted_names
from mlesim.errors import InputError, suggest
from mlesim.simulation.estimates import Estimates
from mlesim.simulation.estimators import Estimator, MaximumLikelihood
from mlesim.simulation.estimators.conversion import batches_for

Objective = Callable[..., Any]
#: In free coordinates, the step that shows whether an objective depends on a parameter.
_PROBE_STEP = 0.1
#: And one that passes the sample's own maximum, which is seldom more than 1 away.
_FAR_STEP = 2.0


@dataclass(frozen=True, eq=False)
class Criterion:
    #: Its likelihood is the function to maximise.
    model: Distribution
    #: A point from which searches start: where the maximum of a large sample lies, if known.
    theta: Floats
    #: The user's function, if the model stands for one.
    objective: BoundObjective | None = None
    #: Whether the estimates come from mlesim's own search, or from the model's closed form.
    is_our_search: bool = False
    is_closed_form: bool = False
    #: Whether another model draws the samples, so that this one must read them first.
    must_read: bool = False

    @staticmethod
    def of_likelihood(estimator: Estimator, theta: Floats, sample: Samples) -> Criterion:
        model = estimator.fitted_model
        assert model is not None
        if not (isinstance(estimator, MaximumLikelihood) and estimator.is_plain_mle):
            return Criterion(model, theta)
        criterion = Criterion(model, theta, must_read=estimator.model is not None)
        closed = any(model.closed_form(one) is not None for _, one in criterion.batches(sample))
        closed &= not model.is_solved_exactly  # That solver is ours, and no formula of a user's.
        return replace(criterion, is_our_search=not closed, is_closed_form=closed)

    @staticmethod
    def of_objective(
        objective: Objective, model: Parameterized, theta: Floats, sample: Samples
    ) -> Criterion:
        """Its parameters are those of the model's names on which the objective depends.

        Searches start from the model's `theta`. `sample` is one data set.
        """
        values = dict(
            zip(model.names, model.quantities(theta[:, None])[:, 0].tolist(), strict=True)
        )
        evaluate = BoundObjective(objective, model, values)
        try:
            with np.errstate(all="ignore"):
                here = evaluate(sample.one(0))
                moved = {
                    name: evaluate(sample.one(0), **{name: _neighbour(model, name, values[name])})
                    for name in model.names
                    if name not in model.implied
                }
        except Exception as error:
            raise InputError(
                f"The objective failed on a sample of size {sample.n} with "
                f"{type(error).__name__}: {error}. It is called as objective(sample, **theta), and "
                "returns one number."
            ) from error
        params = {name: model.domain(name) for name, value in moved.items() if value != here}
        if not params:
            raise InputError(f"The objective depends on none of {', '.join(model.names)}.")
        start = {name: values[name] for name in params}
        if _is_least_at(start, params, partial(evaluate, sample.one(0)), here):
            raise InputError(
                "The objective is lower at the true theta than on either side of it. It is "
                "maximised, so pass a log-likelihood, and give a loss a minus sign."
            )
        joint = JointModel(evaluate, None, params, start=lambda data: start, name="the objective")
        joint.constraints = model.constraints
        return Criterion(joint, np.array(list(start.values())), evaluate)

    def batches(self, samples: Samples) -> list[tuple[Ints, Samples]]:
        """Those of the samples that its likelihood takes, each batch with its rows among them."""
        if self.must_read:
            return batches_for(self.model, samples).readable
        return [(np.arange(samples.count), samples)]

    def reported(self, found: Estimates) -> Floats:
        """A row for each of the model's names, with NaN for what is not reported or has failed."""
        return np.where(found.success, found.rows_for("estimate", self.model.names), np.nan)


def read_objective(objective: object) -> Objective | None:
    if objective is None or callable(objective):
        return objective
    raise InputError(f"objective must be a function f(sample, **theta), not {objective!r}.")


class BoundObjective:
    """A user's objective as a function of the data and of any names, with the others at `values`.

    It gets the names that it asks for, and through `**theta` all the parameters. Arrays are whole.
    """

    def __init__(self, function: Objective, model: Parameterized, values: dict[str, float]) -> None:
        self._function, self._model = function, model
        self._values = {k: v for k, v in (model.fixed | values).items() if k not in model.implied}
        known = model.whole(self._values)
        params = [name if name in known else array_name(name) for name in model.params]
        self._wanted = wanted_names(function, list(dict.fromkeys(params)), skip=1)
        for name in self._wanted:
            if name not in known:
                raise InputError(
                    f"The objective takes {name!r}, which {model.name} does not have; its names "
                    f"are {', '.join(known)}.{suggest(name, known)}"
                )
        self._has_arrays = known.keys() != self._values.keys()

    def arguments(self, theta: Mapping[str, float]) -> dict[str, Any]:
        values = {**self._values, **theta}
        values = self._model.whole(values) if self._has_arrays else values
        return {name: values[name] for name in self._wanted}

    def __call__(self, data: Any, /, **theta: float) -> float:
        return float(np.asarray(self._function(data, **self.arguments(theta))).item())


def _is_least_at(
    theta: dict[str, float], params: dict[str, Domain], evaluate: Callable[..., float], here: float
) -> bool:
    sides = [
        {name: float(domain.move(theta[name], step))}
        for name, domain in params.items()
        for step in (-_FAR_STEP, _FAR_STEP)
        if not domain.discrete
    ]
    with np.errstate(all="ignore"), suppress(Exception):  # It need not be defined so far away.
        return bool(sides) and all(evaluate(**side) > here for side in sides)
    return False


def _neighbour(model: Parameterized, name: str, value: float) -> float:
    domain = model.domain(name)
    if domain.values is not None:
        return next((other for other in domain.values if other != value), value)
    inside = value if domain.edge_distance(value) > 0 else domain.centre
    return float(domain.move(inside, _PROBE_STEP))
