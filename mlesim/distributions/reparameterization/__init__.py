"""A model in new parameters, of which the old ones are functions."""

from collections.abc import Callable, Mapping
from typing import Any

from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import Domain
from mlesim.distributions.reparameterization.chain_rule import Reparameterized
from mlesim.distributions.reparameterization.family import ReparameterizedFamily


def reparameterized(
    model: Distribution, params: Mapping[str, Domain], functions: Mapping[str, Callable[..., Any]]
) -> Distribution:
    """A family's new density is compiled whole. Any other model goes through the chain rule."""
    family = model.family
    if family is None:
        return Reparameterized(model, params, functions)
    return model.with_family(ReparameterizedFamily(family, params, functions))
