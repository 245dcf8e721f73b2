"""A sample on which an estimate is beaten, in words and as lines that show it again."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mlesim.checks.case import Case
from mlesim.checks.evidence import Witness
from mlesim.checks.exact.criterion import Criterion
from mlesim.checks.wording import listed, listed_apart, literal, runnable, source
from mlesim.simulation.estimators import UserFunction

#: One data set `x` as a batch of one, by the type of a batch.
_AS_BATCH: dict[type, str] = {list: "[x]", dict: "{name: x[name].to_numpy()[None] for name in x}"}


def shortfall(witness: Witness, criterion: Criterion) -> str:
    """A clause on how far an estimate is from the higher point, both in the estimator's names."""
    there = witness.better_estimate or {}
    what = "an objective" if criterion.objective else "a log-likelihood"
    if not witness.estimate:
        whose = "objective" if criterion.objective else "likelihood"
        return f"there is no estimate, though the {whose} has its maximum at {listed(there)}"
    estimate, better = listed_apart(witness.estimate, there)
    if witness.gain == np.inf:
        return f"the estimate {estimate} is impossible for the data, unlike {better}"
    return f"{better} has {what} higher by {witness.gain:.3g} than the estimate {estimate}"


def witness_source(case: Case, n: int, row: int, witness: Witness) -> str:
    """Lines that call the estimator on the witness's sample, and show the two log-likelihoods."""
    lines = [f"x = {_sample_source(case, n, row, witness)}"]
    if isinstance(case.estimator, UserFunction):
        lines.append(f"print({_estimator_call(case, case.estimator, n)})  # your estimate")
    show = _likelihood_lines if case.criterion.objective is None else _objective_lines
    return runnable("\n".join([*lines, *show(case, witness)]))


def _sample_source(case: Case, n: int, row: int, witness: Witness) -> str:
    if text := literal(witness.sample):
        return f"np.array({text})"
    options = f"n={n}, replicates={row + 1}, seed={case.seed}"
    if case.source.with_likelihood() is None:  # A generator has no estimator of its own.
        options += f', estimators={{"mine": {case.call.estimator}}}'
    study = f"mlesim.simulate({case.call.model}, {case.call.theta}, {options})"
    return f"{study}.sample(n={n}, replicate={row})"


def _estimator_call(case: Case, estimator: UserFunction, n: int) -> str:
    function, arguments = case.call.estimator, "x"
    if function.startswith("scipy.") and not case.call.fitted.startswith('"'):
        function = f"{case.call.fitted}.adapt({function})"  # It must know the fixed parameters.
    if estimator.takes_batches:
        batch = case.ladder.reference.cell(n).samples(0, 1).batch()
        arguments = _AS_BATCH.get(type(batch), "x[None]")
    if estimator.takes_rng:
        arguments += ", rng=np.random.default_rng(0)"
    return f"{function}({arguments})"


def _likelihood_lines(case: Case, witness: Witness) -> Iterator[str]:
    """An estimate that is no whole theta is shown by the profile of each of its names."""
    model, estimate = case.criterion.model, witness.estimate
    yield f"fit = mlesim.fit({case.call.fitted}, x)"
    theta = {name: estimate.get(name, np.nan) for name in model.params}
    implied = model.quantities(np.array([*theta.values()])[:, None])[:, 0]
    if all(model.domain(name).contains(value) for name, value in estimate.items()):
        if implied.tolist() == list(estimate.values()):
            yield f"print(fit.log_likelihood(**{source(theta)}))  # the estimate"
        else:
            yield from (f"print(fit.profile({k!r}, {source(v)}))" for k, v in estimate.items())
    yield f"print(fit.log_likelihood(**{source(witness.better)}))  # higher"


def _objective_lines(case: Case, witness: Witness) -> Iterator[str]:
    objective, better = case.criterion.objective, dict(witness.better or {})
    assert objective is not None
    points = {"the estimate": better | dict(witness.estimate)} if witness.estimate else {}
    for label, point in (points | {"higher": better}).items():
        yield f"print({case.call.objective}(x, **{source(objective.arguments(point))}))  # {label}"
