"""Start values from each sample alone, for models that give none.

The model's symmetry says which parameters are locations and which carry the data's unit, so that
starts, and with them fits, follow a change of units or origin.
"""

from functools import cached_property

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions import Distribution, Domain, Samples
from mlesim.inference.coordinates import Coordinates

#: A start needs one digit, and Newton doubles the digits with each step.
_SUMMARISED = 128


class Starts:
    def __init__(self, model: Distribution, samples: Samples) -> None:
        self._model, self._samples, self._symmetry = model, samples, model.symmetry
        self._domains = tuple(model.params.values())

    @cached_property
    def _sorted(self) -> Floats:
        return np.sort(self._samples.numbers(_SUMMARISED))

    def _quantile(self, level: float | Floats, rows: Ints | slice = slice(None)) -> Floats:
        return self._sorted[rows][:, np.rint(level * (self._sorted.shape[1] - 1)).astype(int)]

    @cached_property
    def _centre(self) -> Floats:
        return self._quantile(0.5)

    @cached_property
    def _magnitude(self) -> Floats:
        low, high = np.abs(self._quantile(0.25)), np.abs(self._quantile(0.75))
        typical = np.where(self._sorted[:, 0] >= 0, self._centre, low / 2 + high / 2)
        return _first_positive(typical, np.abs(self._sorted[:, [0, -1]]).max(axis=1))

    @cached_property
    def _spread(self) -> Floats:
        # The interquartile range is 1.35 scales for the normal, 2 for the Cauchy and 2.2 for the
        # logistic.
        inner = (self._quantile(0.75) - self._quantile(0.25)) / 2
        whole = (self._quantile(1.0) - self._quantile(0.0)) / 4
        return _first_positive(inner, whole, np.abs(self._centre))

    @property
    def _unit(self) -> Floats:
        return self._spread if self._symmetry.locations else self._magnitude

    @property
    def of_series(self) -> bool:
        return self._model.is_series

    def _has_role(self, name: str) -> bool:
        return bool(self._symmetry.powers) or name in self._symmetry.locations

    @property
    def informed(self) -> bool:
        """Whether `plain` knows what each parameter means."""
        return all(self._has_role(k) or d.discrete for k, d in self._model.params.items())

    @property
    def locations(self) -> Bools:
        return np.array([name in self._symmetry.locations for name in self._model.params])

    @cached_property
    def shapes(self) -> Bools:
        """The parameters that may be more than a location, a scale or a coefficient."""
        symmetry, has_coefficients = self._symmetry, self._own_lengths is not None
        return np.array(
            [
                not (name in symmetry.locations or name in symmetry.offsets)
                and not (symmetry.powers.get(name) or domain.discrete or domain.circular)
                and (domain.bounded or not has_coefficients)
                for name, domain in self._model.params.items()
            ]
        )

    @cached_property
    def _own_lengths(self) -> Floats | None:
        return self._model.lengths(self._samples)

    @cached_property
    def lengths(self) -> Floats:
        """A sizeable step for each parameter on the whole line, (p, B)."""
        own = self._own_lengths
        lengths = np.ones((len(self._domains), self._samples.count))
        if own is not None:
            return lengths * own
        for j, (name, domain) in enumerate(self._model.params.items()):
            if domain.bounded or domain.circular:
                continue
            power = self._symmetry.powers.get(name, float(name in self._symmetry.locations))
            if not self._has_role(name):
                lengths[j] = np.maximum(self._spread, 1)  # Too long costs less than too short.
            elif power:
                lengths[j] = self._unit**power
        return lengths

    @cached_property
    def candidates(self) -> Floats | None:
        return self._model.candidate_starts(self._samples)

    @cached_property
    def own(self) -> Floats | None:
        if self.candidates is not None:
            return self._model.likeliest(self._samples, self.candidates)
        return self._model.first_guess(self._samples)

    @cached_property
    def plain(self) -> Floats:
        """The model's own start where it gives a usable one, and otherwise a typical value."""
        if self.own is not None and np.isfinite(self.own).all():
            return self.own
        typical = self._typicals
        return typical if self.own is None else np.where(np.isfinite(self.own), self.own, typical)

    @cached_property
    def ordinary(self) -> Floats:
        """`plain`, inside the domains."""
        return Coordinates.of(self._domains, self.lengths).inside(self.plain)

    @property
    def plausible_loglik(self) -> Floats:
        """A start under this is far off: a normal fit has -log(spread) - 1.8 for each value."""
        return -self._samples.total * (np.log(self._spread) + 3.5)

    @cached_property
    def _typicals(self) -> Floats:
        return np.array([self._typical(name, d) for name, d in self._model.params.items()])

    def _typical(self, name: str, domain: Domain) -> Floats:
        if name in self._symmetry.locations:
            return self._centre
        if name in self._symmetry.offsets:
            return self._symmetry.offsets[name] * np.log(self._unit)
        if power := self._symmetry.powers.get(name):
            return (-1 if domain.high <= 0 else 1) * self._unit**power
        return np.full(self._samples.count, domain.centre)


def _first_positive(*candidates: Floats) -> Floats:
    chosen = np.ones_like(candidates[0])
    for candidate in reversed(candidates):
        chosen = np.where(candidate > 0, candidate, chosen)
    return chosen
