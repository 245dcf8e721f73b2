"""A NumPy function becomes an expression graph, its derivatives, and machine code."""

from mlesim.compiler.differences import differentiate
from mlesim.compiler.formula import Formula, Path
from mlesim.compiler.interface import BoundFormula, Derivatives
from mlesim.compiler.margins import margins_of
from mlesim.compiler.node_arrays import stacked

__all__ = [
    "BoundFormula",
    "Derivatives",
    "Formula",
    "Path",
    "differentiate",
    "margins_of",
    "stacked",
]
