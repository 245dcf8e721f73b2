"""A NumPy function becomes an expression graph, its derivatives, and machine code."""

from mlesim.calculus.differences import differentiate
from mlesim.calculus.formula import Formula, Path
from mlesim.calculus.interface import BoundFormula, Derivatives

__all__ = ["BoundFormula", "Derivatives", "Formula", "Path", "differentiate"]
