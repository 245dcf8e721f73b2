"""A model's expectations at the estimates of a batch of samples, and whether they exist at all."""

from contextlib import suppress

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.distributions import Distribution, Samples
from mlesim.distributions.expectations.base import Expectations, Expected
from mlesim.distributions.expectations.each_sample import GivenEachSample
from mlesim.distributions.expectations.one_at_a_time import OneAtATime
from mlesim.errors import InputError
from mlesim.inference.coordinates import Coordinates

#: A model is tried this far from its domains' centres. e**2 is a shape at which a density is flat
#: enough beside a threshold.
_TRIAL_STEPS = np.array([0.3, -0.4, 1.1, 2.0, -1.2, 0.7])


class ModelExpectations:
    """The `quick` ones, and `careful` ones for what those cannot integrate."""

    def __init__(self, model: Distribution, samples: Samples) -> None:
        self._model = model
        try:
            self.quick = model.expectations(samples) or GivenEachSample(model, samples)
        except InputError as error:
            raise InputError(
                "Bias reduction and expected standard errors average over the data that the model "
                f"could give. {error}"
            ) from None
        self.careful: Expectations = OneAtATime(model, samples)

    def at(self, theta: Floats, units: Floats, rows: Ints, *, needs_bias: bool) -> Expected:
        found = self.quick.at(theta, units, rows)
        if len(again := np.flatnonzero(~(found.regular if needs_bias else found.centred))):
            found.put(again, self.careful.at(theta[:, again], units[:, again], rows[again]))
        return found

    def require_regular(self, lengths: Floats) -> None:
        """Refuse a model whose MLE has a bias of order 1/n at none of some varied thetas."""
        model = self._model
        if chosen := [name for name, domain in model.params.items() if domain.discrete]:
            raise InputError(
                f"Bias reduction needs a score for every parameter, but {chosen[0]} is a `choice`. "
                f"Fix it, as in model.fix({chosen[0]}=...)."
            )
        if fault := model.remembered("irregularity", lambda: self._irregularity(lengths)):
            raise InputError(
                f"{model.name} is not regular, so the corrections of Cox and Snell and of Firth do "
                f'not apply: {fault} Fix the parameter at fault, or use method="ml".'
            )

    def _irregularity(self, lengths: Floats) -> str | None:
        model, count = self._model, len(_TRIAL_STEPS)
        domains = tuple(model.params.values())
        space = Coordinates.of(domains, np.repeat(np.minimum(lengths[:, :1], 1), count, axis=1))
        # Nearly equal steps, so that large shapes are tried together, but no two values tie.
        steps = _TRIAL_STEPS + np.linspace(0, 0.2, len(domains))[:, None]
        theta = space.move(np.array([[domain.centre] for domain in domains]), steps)
        theta = model.region.repaired(theta, space.lengths)
        units, first, found = space.units(theta), np.zeros(1, dtype=np.int64), []
        for expectations in (self.quick, self.careful):
            for k in np.flatnonzero(model.region.contains(theta)).tolist():
                with suppress(InputError):  # A sampler need not work at a theta of our choosing.
                    found.append(expectations.at(theta[:, [k]], units[:, [k]], first))
                    if found[-1].regular[0]:
                        return None
        if not found:
            return None
        if any(one.centred[0] for one in found):
            return "its log-density has a kink in a parameter, or a score with no third moment."
        return (
            "its score does not have a mean of 0 and a finite variance, as when a parameter moves "
            "an end of the support, or the density does not integrate to a constant."
        )
