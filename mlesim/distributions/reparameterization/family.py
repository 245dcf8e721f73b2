"""A family in new parameters, whose density is traced with the change inside it."""

from collections.abc import Callable, Mapping
from typing import Any

from mlesim.distributions.domains import Domain
from mlesim.distributions.model import Model
from mlesim.distributions.reparameterization.change import Change, declared_with
from mlesim.distributions.samples import ColumnSamples


class ReparameterizedFamily(Model):
    def __init__(
        self,
        inner: Model,
        params: Mapping[str, Domain],
        functions: Mapping[str, Callable[..., Any]],
    ) -> None:
        super().__init__(
            lambda x, /, **theta: x,
            params=declared_with(inner, params),
            support=inner.support,
            constants=inner.constants,
            name=inner.name,
        )
        self._inner, change = inner, Change(inner, self, functions)
        change.carry_over(self)
        # A method, which tracing can look into when it needs substitutes for NumPy's functions.
        old = change.old

        def changed(function: Any) -> Any:
            def in_new_parameters(*leading: Any, **theta: Any) -> Any:
                return function(*leading, **old(**theta))

            return function and in_new_parameters

        self.logpdf, self.sample = changed(inner.logpdf), changed(inner.sample)
        self.logsf, self.logcdf = changed(inner.logsf), changed(inner.logcdf)
        # A submodel can have rival peaks that the whole lacks, so a single peak is not inherited.
        self.single_peaked = False if inner.single_peaked is False else None

    @property
    def has_spikes(self) -> bool:
        return self._inner.has_spikes

    def read(self, data: Any) -> ColumnSamples:
        """As the old model does, unless one of the new parameters is now a column of the data."""
        known = {
            k: v for k, v in self.fixed.items() if k in self._inner.fixed or k in self.constants
        }
        if not known.keys() >= set(self.row_constants):
            return super().read(data)
        return self._inner.fix(**{k: v for k, v in known.items() if k not in self.defaults}).read(
            data
        )
