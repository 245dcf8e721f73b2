"""Conditions on several parameters together, and a likelihood that respects them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.compiler import Derivatives, Formula, margins_of
from mlesim.distributions.array_domains import ArrayDomain
from mlesim.distributions.domains import Domain
from mlesim.distributions.entries import joined
from mlesim.distributions.likelihood import Likelihood
from mlesim.distributions.signatures import call_with, derived_values, named_function, wanted_names
from mlesim.errors import InputError

#: Random points for each one that is wanted inside, which suits a region of 2% of the domains.
_TRIALS = 64
#: In free units, so a factor of 150 each way from the centre of a positive domain.
_TRIAL_REACH = 5.0
#: Shares of a parameter's own size. An edge nearer than the first, 1e-12, is one that it lies on.
_DOUBLINGS = 2.0 ** np.arange(-40, 41)


@dataclass(frozen=True)
class Constraint:
    """`holds` takes parameters by name, and gives a truth value. `fault` says what is wrong."""

    holds: Callable[..., Any]
    fault: Callable[[Mapping[str, Any]], str]
    #: Gives new values, which meet the condition, from values and a sizeable step for each.
    repair: Callable[[Mapping[str, Any], Mapping[str, Any]], dict[str, Any]] | None = None

    def renamed(self, new_names: Mapping[str, str]) -> "Constraint":
        """For a model that calls each of `new_names` by its value there."""
        names = {name: new_names.get(name, name) for name in wanted_names(self.holds, [])}

        def old(values: Mapping[str, Any]) -> dict[str, Any]:
            return {name: values[new] for name, new in names.items()}

        def repair(values: Mapping[str, Any], lengths: Mapping[str, Any]) -> dict[str, Any]:
            assert self.repair is not None
            return {names[k]: v for k, v in self.repair(old(values), old(lengths)).items()}

        holds = named_function(
            lambda **values: self.holds(**old(values)),
            list(names.values()),
            takes_arrays=getattr(self.holds, "takes_arrays", False),
        )
        return Constraint(holds, lambda values: self.fault(old(values)), self.repair and repair)


def user_constraint(holds: Callable[..., Any]) -> Constraint:
    def fault(values: Mapping[str, Any]) -> str:
        at = ", ".join(f"{name} = {values[name]:g}" for name in wanted_names(holds, []))
        return f"{at} breaks a constraint that the model was restricted by"

    return Constraint(holds, fault)


def array_constraint(name: str, domain: ArrayDomain) -> list[Constraint]:
    """The joint conditions of an array's domain, if it has any."""
    entries, implied = domain.entries(name), domain.implied(name)
    free = [entry for entry in entries if entry not in implied]

    def array(values: Mapping[str, Any]) -> Any:
        return joined(entries, {**values, **{k: call_with(f, values) for k, f in implied.items()}})

    def holds(**values: Any) -> Any:
        return reduce(np.logical_and, [truth for truth, _ in domain.conditions(array(values))])

    def fault(values: Mapping[str, Any]) -> str:
        blamed = next(index for truth, index in domain.conditions(array(values)) if not truth)
        return domain.fault(name, blamed)

    def repair(values: Mapping[str, Any], lengths: Mapping[str, Any]) -> dict[str, Any]:
        found = domain.repaired(array(values), array(lengths))
        return {entry: found[entries[entry]] for entry in free}

    if not domain.conditions(array({k: d.centre for k, d in domain.domains(name).items()})):
        return []
    return [Constraint(named_function(holds, free), fault, repair)]


class Region:
    """The thetas, (p, B), that meet some constraints, given the values of what is fixed."""

    def __init__(
        self,
        constraints: Sequence[Constraint],
        params: Mapping[str, Domain],
        fixed: Mapping[str, float],
    ) -> None:
        self._params, self._fixed = dict(params), dict(fixed)
        known = [*params, *fixed]
        wanted = [(constraint, wanted_names(constraint.holds, known)) for constraint in constraints]
        # A condition on a column of the data cannot be judged from theta.
        self._constraints = [pair for pair in wanted if set(pair[1]) <= set(known)]

    def _values(self, theta: Floats) -> dict[str, Any]:
        return {**self._fixed, **dict(zip(self._params, theta, strict=True))}

    def _holds(self, which: int, theta: Floats) -> Bools:
        (constraint, names), values = self._constraints[which], self._values(theta)
        arguments = {name: values[name] for name in names}
        holds = derived_values("a constraint", constraint.holds, arguments, theta.shape[1:])
        if (is_number := np.isfinite(holds) & (holds != 0) & (holds != 1)).any():
            raise InputError(
                "A constraint must return True or False, as lambda a, b: a + b < 1 does, but one "
                f"on {', '.join(names)} returned {holds[is_number][0]:g}."
            )
        return np.asarray(holds == 1)

    def contains(self, theta: Floats) -> Bools:
        if theta.shape[1] <= _TRIALS or self._takes_batches or self.barrier is None:
            return self._as_written(theta)
        value = self._barrier_values(self.barrier, theta)
        inside, on_edge = np.isfinite(value), np.isinf(value)
        inside[on_edge] = self._as_written(theta[:, on_edge])
        return inside

    @cached_property
    def _takes_batches(self) -> bool:
        """A condition with `and`, or a chain of comparisons, costs a Python call for each theta."""
        values = self._values(self._anywhere(np.random.default_rng(0), 2, 1.0))
        try:
            with np.errstate(all="ignore"):
                for constraint, _ in self._constraints:
                    call_with(constraint.holds, values)
        except Exception:
            return False
        return True

    @staticmethod
    def _barrier_values(barrier: Formula, theta: Floats) -> Floats:
        rows = np.zeros(theta.shape[1], dtype=np.int64)
        return barrier.bind({"weight": np.ones((1, 1))}).value(np.ascontiguousarray(theta), rows)

    def _as_written(self, theta: Floats) -> Bools:
        inside = np.ones(theta.shape[1:], dtype=bool)
        for which in range(len(self._constraints)):
            inside &= self._holds(which, theta)
        return inside

    def fault(self, theta: Floats) -> str | None:
        """Why one theta, (p,), is outside."""
        for which, (constraint, _) in enumerate(self._constraints):
            if not self._holds(which, theta):
                with np.errstate(all="ignore"):
                    return constraint.fault(self._values(theta))
        return None

    def room(self, theta: Floats) -> Floats:
        """How far each parameter of one theta can move either way, to within a factor of 2."""
        distances = np.where(theta == 0, 1, np.abs(theta))[:, None] * _DOUBLINGS
        moves = np.eye(len(theta))[..., None, None] * distances[..., None] * [-1, 1]
        inside = self.contains((theta[:, None, None, None] + moves).reshape(len(theta), -1))
        reached = np.logical_and.accumulate(inside.reshape(moves.shape[1:]).all(axis=2), axis=1)
        return np.where(reached[:, -1], np.inf, (distances * reached).max(axis=1))

    def repaired(self, theta: Floats, lengths: Floats, *, always: bool = False) -> Floats:
        """`theta`, with those outside, or `always`, moved well in where a constraint knows how."""
        theta = theta.copy()
        for which, (constraint, _) in enumerate(self._constraints):
            if constraint.repair and (outside := ~self._holds(which, theta) | always).any():
                steps = dict.fromkeys(self._fixed, np.inf) | dict(
                    zip(self._params, lengths[:, outside], strict=True)
                )
                with np.errstate(all="ignore"):
                    found = constraint.repair(self._values(theta[:, outside]), steps)
                for j, name in enumerate(self._params):
                    theta[j, outside] = found.get(name, theta[j, outside])
        return theta

    def _anywhere(self, rng: np.random.Generator, count: int, reach: float) -> Floats:
        steps = rng.uniform(-reach, reach, (len(self._params), count))
        pairs = zip(self._params.values(), steps, strict=True)
        return np.array(
            [rng.choice(d.values, count) if d.values else d.move(d.centre, s) for d, s in pairs]
        )

    def scattered(self, rng: np.random.Generator, count: int, reach: float = 1.0) -> Floats:
        """Up to `count` members, within `reach` free units of the domains' centres if possible."""
        tried = [self._anywhere(rng, count * _TRIALS, r) for r in (reach, _TRIAL_REACH * reach)]
        theta = np.hstack(tried)
        theta = self.repaired(theta, np.ones_like(theta))
        return theta[:, self.contains(theta)][:, :count]

    @cached_property
    def barrier(self) -> Formula | None:
        """A smooth function of theta that falls to -inf at the edge, times the column `weight`.

        It is None if the conditions are not inequalities that can be traced.
        """
        names = {f"theta{j}": name for j, name in enumerate(self._params)}

        def term(weight: Any, **theta: Any) -> Any:
            values = {**self._fixed, **{names[key]: value for key, value in theta.items()}}
            margins = [
                margin
                for constraint, _ in self._constraints
                for margin in margins_of(lambda c=constraint: call_with(c.holds, values), weight)  # type: ignore[misc]
            ]
            # Bounded above, or it would reward running off to infinity.
            return weight * sum(np.log(margin) - np.log1p(margin) for margin in margins)

        formula = Formula(term, ["weight"], list(names), {}, {}, only_traced=True)
        if not formula.path.compiled:
            return None
        trials = self._anywhere(np.random.default_rng(0), _TRIALS**2, _TRIAL_REACH)
        inside = np.isfinite(self._barrier_values(formula, trials))
        return formula if (inside == self._as_written(trials)).all() else None


class ConstrainedLikelihood(Likelihood):
    """Another likelihood, which is -inf outside a region."""

    region: Region

    def __init__(self, whole: Likelihood, region: Region) -> None:
        super().__init__(whole.domains, whole.count, whole.n)
        self.whole, self.region, self.errors = whole, region, whole.errors
        self.unconstrained = whole.unconstrained
        self.nonsmooth, self.analytic, self.weights = whole.nonsmooth, whole.analytic, whole.weights

    @property
    def total(self) -> float:
        return self.whole.total

    def value(self, theta: Floats, rows: Ints | None = None) -> Floats:
        inside = self.region.contains(theta)
        if inside.all():
            return self.whole.value(theta, rows)
        values = np.full(len(inside), -np.inf)
        if inside.any():  # A user's own function is never called outside.
            kept = np.flatnonzero(inside)
            values[kept] = self.whole.value(theta.take(kept, axis=1), self.rows(rows)[kept])
        return values

    def derivatives(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        inside = self.region.contains(theta)
        if inside.all():
            return self.whole.derivatives(theta, units, rows)
        size, count = theta.shape
        found = Derivatives(
            np.full(count, -np.inf),
            np.full(theta.shape, np.nan),
            np.full((size, size, count), np.nan),
        )
        if len(kept := np.flatnonzero(inside)):
            steps = np.broadcast_to(units, (*units.shape[:-1], count)).take(kept, axis=-1)
            parts = self.whole.derivatives(theta.take(kept, axis=1), steps, self.rows(rows)[kept])
            for array, part in zip(found, parts, strict=True):
                array[..., kept] = part
        return found

    def rounding(self, theta: Floats, units: Floats, rows: Ints) -> Floats:
        return self.whole.rounding(theta, units, rows)

    def value_and_score(
        self, theta: Floats, units: Floats, rows: Ints | None = None
    ) -> tuple[Floats, Floats]:
        value, score = self.whole.value_and_score(theta, units, rows)
        return np.where(self.region.contains(theta), value, -np.inf), score

    def terms(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives | None:
        return self.whole.terms(theta, units, rows)

    def term_scores(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Floats | None:
        return self.whole.term_scores(theta, units, rows)

    def expected_information(
        self, theta: Floats, units: Floats, rows: Ints | None = None
    ) -> Floats | None:
        return self.whole.expected_information(theta, units, rows)

    def rival_starts(self, theta: Floats, value: Floats, rows: Ints) -> tuple[Floats, Ints] | None:
        return self.whole.rival_starts(theta, value, rows)

    def limits(self, theta: Floats, units: Floats, rows: Ints) -> tuple[Floats, Floats] | None:
        return self.whole.limits(theta, units, rows)

    def is_past_support(self, theta: Floats, rows: Ints) -> Bools:
        return self.region.contains(theta) & self.whole.is_past_support(theta, rows)
