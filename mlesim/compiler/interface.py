"""What a formula offers once it is bound to data, compiled or not."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from mlesim.arrays import Floats, Ints
from mlesim.compiler.graph import Node

#: One entry for each parameter, of shape (B,), or (B, n) for a value per observation.
Point = Floats | Sequence[Floats]


class Derivatives(NamedTuple):
    value: Floats
    score: Floats
    hessian: Floats


class TermGraph(NamedTuple):
    """One observation's term, for a loop of another shape to compute."""

    value: Node
    parameters: list[Node]
    constants: list[Node]
    #: The columns, and the terms of the data alone that are stored.
    data: list[Node]
    constant_values: Floats
    #: Each has the shape (count, n), or (1, n) if it serves all the samples.
    data_values: list[Floats]


class BoundFormula(ABC):
    """`rows` picks the data for each of the B points. Derivatives are along `units`: (p, B) for
    one direction along each parameter, or (p, p, B) for general ones, as [parameter, direction].
    With `order=1` the Hessian may be left empty.
    """

    count: int
    n: int
    nonsmooth: bool
    analytic: bool
    errors: dict[int, str]
    #: Whether each term passes a state to the next, whose errors `rounding` leaves out.
    carries_state = False

    @abstractmethod
    def value(self, theta: Point, rows: Ints) -> Floats:
        """The sum over each row's observations, (B,)."""

    def rounding(self, theta: Point, rows: Ints) -> Floats | None:
        """A first-order bound on the rounding error of `value`, (B,), or None if it is unknown.

        It is inf where the value is not finite, or rests on an overflow, a step within 1e8 of one,
        an underflow or a difference that has lost all its digits.
        """
        return None

    def term_graph(self) -> TermGraph | None:
        """None unless it is compiled."""
        return None

    @abstractmethod
    def sums(self, theta: Point, units: Floats, rows: Ints, order: int = 2) -> Derivatives:
        """The sum and its derivatives: (B,), (p, B) and (p, p, B)."""

    @abstractmethod
    def terms(self, theta: Point, units: Floats, rows: Ints, order: int = 2) -> Derivatives:
        """The same before summing, with a last axis of length n."""
