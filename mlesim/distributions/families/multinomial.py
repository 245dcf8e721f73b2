"""The counts of several outcomes in a known number of trials."""

from functools import cache
from typing import Any

import numpy as np

from mlesim.compiler.special import log_beta, smooth_switch
from mlesim.distributions.array_domains import simplex, vector
from mlesim.distributions.domains import counts, positive_counts
from mlesim.distributions.families._sized import built_in
from mlesim.distributions.model import Model
from mlesim.distributions.reading import column_names, is_table, place
from mlesim.distributions.samples import ColumnSamples
from mlesim.errors import InputError

#: What `trials` is fixed at until a user gives it: a column, which data need not have.
_ROW_TOTALS = "trials"


def logpdf(x: Any, p: Any, trials: Any) -> Any:
    total, value = x[..., 0], 0.0
    for j in range(len(p)):
        value += smooth_switch(x[..., j] > 0, x[..., j] * np.log(p[j]), 0.0)
        if j:  # The coefficient as beta functions keeps its digits for a huge number of trials.
            value -= np.log1p(total + x[..., j]) + log_beta(total + 1, x[..., j] + 1)
            total = total + x[..., j]
    return np.where(total == trials, value, -np.inf)


def sample(rng: np.random.Generator, size: int, p: Any, trials: Any) -> Any:
    return rng.multinomial(np.asarray(trials, dtype=np.int64), p.T, size)


def mle(x: Any) -> Any:
    totals = x.sum(axis=-2)
    return {"p": totals / totals.sum(axis=-1, keepdims=True)}


class _Multinomial(Model):
    """Data tell their own number of trials."""

    def read(self, data: Any) -> ColumnSamples:
        is_given = "trials" not in self.defaults or (
            is_table(data) and "trials" in column_names(data)
        )
        samples = (Model.read if is_given else _without_trials)(self, data)
        totals = np.sum([samples.columns[name] for name in self.response_format.domains], axis=0)
        if not is_given:
            samples = ColumnSamples(samples.columns | {"trials": totals}, frozenset({"trials"}))
        trials = np.broadcast_to(samples.columns.get("trials", self.fixed["trials"]), totals.shape)
        if len(wrong := np.flatnonzero((totals != trials) | (totals == 0))):
            row = int(wrong[0])
            raise InputError(
                f"The counts {place(data, row)} sum to {totals[0, row]:g}, "
                + (f"but trials is {trials[0, row]:g}." if is_given else "so it has no trials.")
            )
        return samples


def _without_trials(model: Model, data: Any) -> ColumnSamples:
    return Model.read(model.fix(trials=1), data)


@cache
def multinomial(k: int) -> Model:
    """Counts of `k` outcomes with the probabilities `p`.

    The constant `trials` is needed to simulate. A fit takes it from each row's total.
    """
    model = _Multinomial(
        logpdf,
        sample,
        {"p": simplex(k)},
        vector(k, counts),
        mle=mle,
        constants={"trials": positive_counts},
        name="multinomial",
    )
    model.fixed["trials"], model.defaults = _ROW_TOTALS, frozenset({"trials"})
    model.single_peaked = True
    return built_in(model, k)
