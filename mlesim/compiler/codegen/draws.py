"""Random draws in machine code, by the C functions that NumPy's Generator itself calls.

The operation "draw_NAME" calls `random_NAME`. Its arguments are the distribution's, then a serial
number, which keeps two draws from being taken for one node, and last the bit generator's address.
"""

import ctypes
from functools import cache

from numpy.random import _generator

from mlesim.compiler.codegen.instructions import LANES

DRAW = "draw_"
_COUNTS = ("poisson", "negative_binomial", "geometric", "binomial")
#: NumPy can fill an array with these in one call. The lanes that are in use always come first.
FILLED = frozenset(DRAW + f"standard_{name}" for name in ("normal", "uniform", "exponential"))


def fill_definition(op: str) -> str:
    """`@each_op`, which works in a call's memory: the results, then a vector for each argument."""
    return f"""
define internal void @each_{op}(ptr %memory, i{LANES} %mask) nounwind {{
    %address.p = getelementptr double, ptr %memory, i32 {2 * LANES}
    %address.x = load double, ptr %address.p
    %address = fptosi double %address.x to i64
    %generator = inttoptr i64 %address to ptr
    %unused = xor i{LANES} %mask, -1
    %used = call i{LANES} @llvm.cttz.i{LANES}(i{LANES} %unused, i1 false)
    %count = zext i{LANES} %used to i64
    call void inttoptr (i64 {_numpy_address(op.removeprefix(DRAW) + "_fill")} to ptr)(
        ptr %generator, i64 %count, ptr %memory)
    ret void
}}"""


def draw_definition(op: str, arity: int) -> str:
    """`@op`, which takes and returns doubles."""
    name = op.removeprefix(DRAW)
    setup, arguments = "", [f"double %x{j}" for j in range(arity - 2)]
    if name == "binomial":  # It keeps its work in a structure, whose first field says if it has.
        arguments = ["double %x1", "i64 %trials", "ptr %work"]
        setup = """
    %work = alloca [32 x double]
    store i32 0, ptr %work
    %trials = fptosi double %x0 to i64"""
    kind = "i64" if name in _COUNTS else "double"
    return f"""
define internal double @{op}({", ".join(f"double %x{j}" for j in range(arity))}) nounwind {{{setup}
    %address = fptosi double %x{arity - 1} to i64
    %generator = inttoptr i64 %address to ptr
    %drawn = call {kind} inttoptr (i64 {_numpy_address(name)} to ptr)(
        {", ".join(["ptr %generator", *arguments])})
    %value = {"sitofp" if name in _COUNTS else "bitcast"} {kind} %drawn to double
    ret double %value
}}"""


@cache
def _numpy_address(name: str) -> int:
    function = ctypes.CDLL(_generator.__file__)[f"random_{name}"]
    return ctypes.cast(function, ctypes.c_void_p).value or 0
