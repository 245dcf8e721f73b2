"""The LLVM instructions for each operation of a lowered graph, on vectors of LANES values."""

import ctypes
import struct
from functools import cache

from mlesim.calculus.graph import Node

#: The same on every processor, so that sums are added in the same order everywhere.
LANES = 8
FLOATS, INTS, BOOLS = (f"<{LANES} x {kind}>" for kind in ("double", "i64", "i1"))
SUFFIX = f"v{LANES}f64"


def repeated(kind: str, value: object) -> str:
    return "<" + ", ".join([f"{kind} {value}"] * LANES) + ">"


def _bits(value: float) -> int:
    return int(struct.unpack("<Q", struct.pack("<d", value))[0])


def literal(value: float) -> str:
    return repeated("double", f"0x{_bits(value):016X}")


_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "rint": "rint", "fma": "fmuladd"}
_SHIFT = repeated("i64", 52)
# Measuring the exponent from sqrt(1/2) leaves a mantissa between sqrt(1/2) and sqrt(2).
_EXPONENT_BITS = f"""
    {{out}}.bits = bitcast {FLOATS} {{0}} to {INTS}
    {{out}}.from = sub {INTS} {{out}}.bits, {repeated("i64", _bits(0.5**0.5))}
    {{out}}.power = ashr {INTS} {{out}}.from, {_SHIFT}"""

_TEMPLATES = {
    **{op: f"{{out}} = f{op} {FLOATS} {{0}}, {{1}}" for op in ("add", "sub", "mul", "div")},
    **{op: f"{{out}} = fcmp o{op} {FLOATS} {{0}}, {{1}}" for op in ("lt", "le", "eq")},
    **{op: f"{{out}} = {op} {BOOLS} {{0}}, {{1}}" for op in ("and", "or")},
    **dict.fromkeys(
        ("where", "seam"), f"{{out}} = select {BOOLS} {{0}}, {FLOATS} {{1}}, {FLOATS} {{2}}"
    ),
    "ne": f"{{out}} = fcmp une {FLOATS} {{0}}, {{1}}",
    "neg": f"{{out}} = fneg {FLOATS} {{0}}",
    "not": f"{{out}} = xor {BOOLS} {{0}}, {repeated('i1', 1)}",
    "exponent": f"""{_EXPONENT_BITS}
    {{out}}.short = trunc {INTS} {{out}}.power to <{LANES} x i32>
    {{out}} = sitofp <{LANES} x i32> {{out}}.short to {FLOATS}""",
    "mantissa": f"""{_EXPONENT_BITS}
    {{out}}.high = shl {INTS} {{out}}.power, {_SHIFT}
    {{out}}.rest = sub {INTS} {{out}}.bits, {{out}}.high
    {{out}} = bitcast {INTS} {{out}}.rest to {FLOATS}""",
    # Adding 2**52 leaves the biased exponent in the lowest bits.
    "power_of_two": f"""
    {{out}}.biased = fadd {FLOATS} {{0}}, {literal(2.0**52 + 1023)}
    {{out}}.bits = bitcast {FLOATS} {{out}}.biased to {INTS}
    {{out}}.high = shl {INTS} {{out}}.bits, {_SHIFT}
    {{out}} = bitcast {INTS} {{out}}.high to {FLOATS}""",
}
_C_LIBRARY = {"arctan": "atan", "arcsinh": "asinh"}

DECLARATIONS = "\n".join(
    [
        *(
            f"declare {FLOATS} @llvm.{name}.{SUFFIX}({FLOATS}{f', {FLOATS}' * 2 * (op == 'fma')})"
            for op, name in _INTRINSICS.items()
        ),
        *(f"declare double @{name}(double)" for name in _C_LIBRARY.values()),
    ]
)


def instruction(node: Node, out: str, args: list[str]) -> str:
    """The lines that compute `node` into the register `out`."""
    if node.op in _TEMPLATES:
        return _TEMPLATES[node.op].format(*args, out=out)
    if node.op in _INTRINSICS:
        typed = ", ".join(f"{FLOATS} {arg}" for arg in args)
        return f"{out} = call {FLOATS} @llvm.{_INTRINSICS[node.op]}.{SUFFIX}({typed})"
    return _lane_by_lane(node.op, out, args)


def _lane_by_lane(op: str, out: str, args: list[str]) -> str:
    if op in _C_LIBRARY:
        callee, flags = f"@{_C_LIBRARY[op]}", ""
    else:
        callee, flags = f"inttoptr (i64 {_scipy_address(op, len(args))} to ptr)", ", i32 0"
    lines, so_far = [], "undef"
    for lane in range(LANES):
        scalars = [f"{out}.{lane}.{j}" for j in range(len(args))]
        for scalar, arg in zip(scalars, args, strict=True):
            lines.append(f"{scalar} = extractelement {FLOATS} {arg}, i32 {lane}")
        typed = ", ".join(f"double {scalar}" for scalar in scalars)
        lines.append(f"{out}.{lane}.y = call double {callee}({typed}{flags})")
        filled = out if lane == LANES - 1 else f"{out}.{lane}"
        lines.append(
            f"{filled} = insertelement {FLOATS} {so_far}, double {out}.{lane}.y, i32 {lane}"
        )
        so_far = filled
    return "\n".join(lines)


@cache
def _scipy_address(name: str, arity: int) -> int:
    """The address of the double-precision version of a function in SciPy's C interface."""
    from scipy.special import cython_special

    signature = f"double ({'double, ' * arity}int __pyx_skip_dispatch)".encode()
    matches = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_IsValid", ctypes.pythonapi)
    )
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    for exported, capsule in vars(cython_special)["__pyx_capi__"].items():
        plain = exported.removeprefix("__pyx_fuse_").lstrip("0123456789_")
        if plain == name and matches(capsule, signature):
            return int(pointer(capsule, signature))
    raise LookupError(f"SciPy exports no {name} for doubles")
