"""The LLVM instructions for each operation of a lowered graph, on vectors of LANES values."""

import struct

from mlesim.compiler.graph import Node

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
        ("where", "smooth_switch"),
        f"{{out}} = select {BOOLS} {{0}}, {FLOATS} {{1}}, {FLOATS} {{2}}",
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
INSTRUCTIONS = {*_TEMPLATES, *_INTRINSICS}

DECLARATIONS = "\n".join(
    f"declare {FLOATS} @llvm.{name}.{SUFFIX}({FLOATS}{f', {FLOATS}' * 2 * (op == 'fma')})"
    for op, name in _INTRINSICS.items()
)


def instruction(node: Node, out: str, args: list[str]) -> str:
    """The lines that compute `node` into the register `out`."""
    if node.op in _TEMPLATES:
        return _TEMPLATES[node.op].format(*args, out=out)
    typed = ", ".join(f"{FLOATS} {arg}" for arg in args)
    return f"{out} = call {FLOATS} @llvm.{_INTRINSICS[node.op]}.{SUFFIX}({typed})"
