"""What a censoring scheme records of each true value, for expectations over a batch of thetas."""

from collections.abc import Callable, Mapping

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.censoring.scheme import Scheme
from mlesim.distributions.expectations.outcomes import Coarsening
from mlesim.distributions.likelihood import Likelihood
from mlesim.distributions.samples import ColumnSamples


class Censoring(Coarsening):
    """A row is censored at its own time `at`, and at one of the `times` with their chances."""

    def __init__(
        self,
        scheme: Scheme,
        times: tuple[Floats, Floats],
        own_times: Floats | None,
        likelihood: Callable[[ColumnSamples], Likelihood],
    ) -> None:
        self._scheme, self._likelihood = scheme, likelihood
        self._times, self._shares = times
        self.columns = {} if own_times is None else {"at": own_times}
        self.breaks = np.r_[self._times, scheme.below]

    def exact_share(self, x: Floats, known: Mapping[str, Floats]) -> Floats | float:
        if len(self._scheme.visits):
            return 0.0
        followed = np.r_[np.cumsum(self._shares[::-1])[::-1], 0][np.searchsorted(self._times, x)]
        seen = (x > self._scheme.below) & (x <= np.reshape(known.get("at", np.inf), (-1, 1)))
        return np.where(seen, followed, 0)

    def ranges(self, known: Mapping[str, Floats]) -> tuple[Likelihood, Floats]:
        at = np.minimum(np.reshape(known.get("at", np.inf), (-1, 1)), self._times)
        records = self._scheme.observe(*np.broadcast_arrays(self._scheme.censorable, at[..., None]))
        first, second = records.values()
        # The true values rise, so those that give the same record are neighbours.
        wanted = first < np.inf
        wanted[..., 1:] &= (first[..., 1:] != first[..., :-1]) | (
            second[..., 1:] != second[..., :-1]
        )
        shares = (wanted * self._shares[:, None]).reshape(len(at), -1)
        shape = (max(map(len, known.values()), default=1), shares.shape[1])
        columns = {name: column.reshape(shares.shape) for name, column in records.items()}
        columns |= {name: values[:, None] for name, values in known.items()}
        samples = ColumnSamples({k: np.broadcast_to(v, shape) for k, v in columns.items()})
        return self._likelihood(samples), shares
