"""A model of values that are recorded only if they lie between two ends."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from numbers import Real
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.compiler.special import log_one_minus_exp, smooth_switch
from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import Domain
from mlesim.distributions.model import Model
from mlesim.distributions.sampling import at_draws, derived_draws, tabulated
from mlesim.distributions.supports import Span, narrowed
from mlesim.distributions.tails import Tails, Theta, constant_like, only_where
from mlesim.distributions.transform import TransformedModel, call_of, transform
from mlesim.errors import InputError

#: A row without an end has an infinite one.
_END = Domain(closed_low=True, closed_high=True)
#: Up to this many counts are summed in the compiled density. Each adds about 100 operations.
_MOST_SUMMED = 12
#: A derived draw costs about as much as this many of a family's own, so rejection stops there.
_PROPOSALS_PER_DRAW = 16
#: A round of rejection costs at least this many draws, and setting up derived draws this many.
_ROUND_COST, _DERIVING_COST = 500, 50_000


def truncated(model: Distribution | str, low: Any = None, high: Any = None) -> Distribution:
    """The model for values that are recorded only from `low` to `high`, both included.

    An end is a number, the name of a column, or a value for each row. Counts without zeros are
    `truncated("poisson", low=1)`, and delayed entry is
    `censored(truncated("weibull", low="entry"))`.
    """
    given = {name: end for name, end in (("low", low), ("high", high)) if end is not None}
    if not given:
        raise InputError("truncated needs an end: give low=, high= or both.")
    for name, end in given.items():
        if (
            not isinstance(end, str)
            and np.ndim(end) == 0
            and not (isinstance(end, Real) and end == end)
        ):
            raise InputError(
                f"{name} must be a number, a column's name or a value for each row, not {end!r}."
            )
    return transform(model, partial(_truncated_family, given))


def _truncated_family(given: dict[str, Any], family: Model) -> Model:
    by_row = {name: end for name, end in given.items() if not isinstance(end, Real)}
    numbers = {name: float(end) for name, end in given.items() if name not in by_row}
    span = Span(
        numbers.get("low", -np.inf),
        numbers.get("high", np.inf),
        *(name if name in by_row else None for name in ("low", "high")),
    )
    own, support = family.support, narrowed(family.support, span)
    if own.circular or own.shape:
        raise InputError(f"Only values on a line can be truncated, not those of {family.name}.")
    if not (support.spans and support.low < support.high):
        ends = " and ".join(f"{name}={end:g}" for name, end in numbers.items())
        raise InputError(f"With {ends}, too little is left of {own}, the support of {family.name}.")
    if own.discrete and given.keys() == {"low"} and span.low == own.low:
        raise InputError(
            f"low={span.low:g} removes nothing from {family.name}, since the ends are included. "
            f"To leave out {span.low:g} itself, write low={span.low + 1:g}."
        )
    has_tails = bool(family.logsf or family.logcdf)
    cut = _Truncation(family.logpdf, Tails.of(family), has_tails, span, support)
    model = TransformedModel(
        family,
        cut.logpdf,
        logsf=cut.logsf,
        logcdf=cut.logcdf,
        sample=partial(cut.sample, family.sample),
        support=support,
        constants=dict.fromkeys(by_row, _END),
        name=f"truncated {family.name}",
    ).fix(**by_row)
    if all(not isinstance(model.fixed.get(name, ""), str) for name in ("low", "high")):
        _require_ordered(*(np.ravel(model.fixed[name]) for name in ("low", "high")))
    model.expression = call_of("truncated", [family], given)
    return model


def _require_ordered(low: Floats, high: Floats) -> None:
    if len(low) != len(high):
        raise InputError(f"low has {len(low)} values, but high has {len(high)}.")
    if (low > high).any():
        row = int((low > high).argmax())
        raise InputError(f"At position {row}, low is {low[row]:g} but high is only {high[row]:g}.")


@dataclass(frozen=True)
class _Truncation:
    """The truncated model's functions. An end that varies by row is among their arguments."""

    whole_logpdf: Callable[..., Any]
    whole: Tails
    has_tails: bool
    span: Span
    support: Domain

    def logpdf(self, x: Any, /, **arguments: Any) -> Any:
        low, high, theta = self._split(x, arguments)
        kept = self.whole_logpdf(x, **theta) - self._log_mass(x, low, high, theta)
        if not (self.span.low_name or self.span.high_name):
            return kept  # The support has these ends.
        return np.where((x >= low) & (x <= high), kept, -np.inf)

    def logsf(self, x: Any, /, **arguments: Any) -> Any:
        low, high, theta = self._split(x, arguments)
        part = self.whole.between(x, high, theta) if self._cuts_high else self.whole.above(x, theta)
        share = part - self._log_mass(x, low, high, theta)
        return smooth_switch(x < low, 0.0, smooth_switch(x >= high, -np.inf, share))

    def logcdf(self, x: Any, /, **arguments: Any) -> Any:
        low, high, theta = self._split(x, arguments)
        start = self.whole.before(low)
        part = self.whole.between(start, x, theta) if self._cuts_low else self.whole.up_to(x, theta)
        share = part - self._log_mass(x, low, high, theta)
        return smooth_switch(x <= start, -np.inf, smooth_switch(x >= high, 0.0, share))

    @property
    def _cuts_low(self) -> bool:
        return bool(self.span.low_name) or self.span.low > self.whole.support.low

    @property
    def _cuts_high(self) -> bool:
        return bool(self.span.high_name) or self.span.high < self.whole.support.high

    def _split(self, x: Any, arguments: Theta) -> tuple[Any, Any, dict[str, Any]]:
        """The two ends, and the arguments of the family that is truncated."""
        theta, span = dict(arguments), self.span
        low = theta.pop(span.low_name) if span.low_name else constant_like(x, span.low)
        high = theta.pop(span.high_name) if span.high_name else constant_like(x, span.high)
        return low, high, theta

    def _log_mass(self, x: Any, low: Any, high: Any, theta: Theta) -> Any:
        """The chance that a value of the whole family is kept."""
        if counts := self._few_counts(kept=True):
            return self._log_sum(x, counts, theta)
        counts = self._few_counts(kept=False)
        # One minus a sum loses the digits of a small tail, which one minus a single term keeps.
        if len(counts) == 1 or (counts and not self.has_tails):
            return log_one_minus_exp(self._log_sum(x, counts, theta))
        start = self.whole.before(low)
        if self._cuts_low and self._cuts_high:
            return self.whole.between(start, high, theta)
        if self._cuts_high:
            return self.whole.up_to(high, theta)
        return self.whole.above(start, theta) if self._cuts_low else 0.0

    def _few_counts(self, *, kept: bool) -> range:
        """The counts that are kept, or those that are removed, if they are few enough to sum."""
        own, whole = self.support, self.whole.support
        first, last = (own.low, own.high) if kept else (whole.low, own.low - 1)
        fixed = not (self.span.low_name or self.span.high_name)
        usable = own.integer and fixed and (not self.has_tails if kept else not self._cuts_high)
        return (
            range(int(first), int(last) + 1) if usable and last - first < _MOST_SUMMED else range(0)
        )

    def _log_sum(self, x: Any, counts: range, theta: Theta) -> Any:
        terms = (only_where(True, self.whole_logpdf, constant_like(x, k), theta) for k in counts)
        return reduce(np.logaddexp, terms)

    def sample(
        self,
        own: Callable[..., Any] | None,
        rng: np.random.Generator,
        size: int,
        /,
        **arguments: Any,
    ) -> Floats:
        """By rejection from the family's `own` sampler while that pays, and then by inversion."""
        low, high, theta = self._split(None, arguments)
        values, pending = np.empty(size), np.arange(size)
        if own is None and not any(map(np.ndim, theta.values())):
            table = tabulated(self.whole, theta)
            own = lambda rng, count, /, **_: table.draw(rng, count)  # noqa: E731
        budget = _PROPOSALS_PER_DRAW * size + _DERIVING_COST
        while own and len(pending) and budget > 0:
            count, ends = len(pending), at_draws({"low": low, "high": high}, pending)
            values[pending] = drawn = np.asarray(own(rng, count, **at_draws(theta, pending)), float)
            pending = pending[(drawn < ends["low"]) | (drawn > ends["high"])]
            budget -= max(count, _ROUND_COST)
            if count >= _ROUND_COST and count - len(pending) < count / _PROPOSALS_PER_DRAW:
                break
        if len(pending):
            tails = Tails(self.logpdf, self.logsf, self.logcdf, self.support)
            values[pending] = derived_draws(
                tails, rng, len(pending), **at_draws(arguments, pending)
            )
        return values
