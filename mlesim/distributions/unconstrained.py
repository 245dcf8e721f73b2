"""A likelihood in other parameters, in which the edges of a model are ordinary points.

A search in a logarithm only approaches an edge, and can be trapped there, as where a standard
deviation nears 0 while its correlation has the wrong sign. In a Cholesky factor neither happens.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

from mlesim.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from mlesim.distributions.likelihood import Likelihood


class FormStarts(NamedTuple):
    """For the searches that the form can serve."""

    points: Floats
    lengths: Floats
    #: The search that each is for.
    places: Ints


class Restored(NamedTuple):
    theta: Floats
    #: Beside theta, and inside the domains.
    inside: Floats
    #: d theta / d point, (p, p, B). A parameter that is on an edge, or undetermined, has NaN.
    jacobian: Floats


class UnconstrainedForm(ABC):
    """It has as many parameters as theta. Holding one in the form holds the same one of theta."""

    likelihood: Likelihood

    @abstractmethod
    def starts(self, theta: Floats, lengths: Floats, rows: Ints, held: Bools) -> FormStarts: ...

    @abstractmethod
    def restored(self, points: Floats, lengths: Floats) -> Restored:
        """Maxima as the model's own parameters."""
