"""Calls of the C library, SciPy and NumPy's samplers, which take one value at a time.

A value that no output will use is made NaN, and gets no call. Nor, except for a draw, does a repeat
of the last arguments, as when all who outlive a study are censored at one time.
"""

import ctypes
import math
from functools import cache

from mlesim.compiler.codegen.draws import DRAW, FILLED, draw_definition, fill_definition
from mlesim.compiler.codegen.instructions import BOOLS, FLOATS, INSTRUCTIONS, LANES, literal
from mlesim.compiler.graph import SELECTIONS, Node, make, reachable

#: The operations that are not SciPy's, and the functions that compute them.
_C_LIBRARY = {
    **{name: name for name in ("cbrt", "fmod", "principal_angle")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan2", "cosh")},
}
LIBRARY = (
    "".join(
        f"declare double @{name}(double)\n"
        for name in ("sin", "cos", "cbrt", "asin", "acos", "acosh")
    )
    + f"""
declare double @fmod(double, double)
declare double @atan2(double, double)
declare i{LANES} @llvm.cttz.i{LANES}(i{LANES}, i1)
"""
)
_PRINCIPAL_ANGLE = """
define internal double @principal_angle(double %x) nounwind {
    %sine = call double @sin(double %x) nobuiltin
    %cosine = call double @cos(double %x) nobuiltin
    %angle = call double @atan2(double %sine, double %cosine)
    ret double %angle
}"""
#: Tells LLVM to keep the saving of registers on the path that makes a call.
_SELDOM = '!{!"branch_weights", i32 1, i32 99}'
#: Conditions, each by its index and with the truth value that it has.
_Conditions = frozenset[tuple[int, bool]]


def is_call(node: Node) -> bool:
    return node.op not in INSTRUCTIONS and node.op not in ("input", "constant", "sum")


def _conditions_of_use(outputs: list[Node], nodes: list[Node]) -> dict[int, _Conditions]:
    """For each node, what is known to hold wherever its value reaches an output."""
    found: dict[int, _Conditions] = {output.index: frozenset() for output in outputs}
    for node in reversed(nodes):
        for place, arg in enumerate(node.args):
            known: _Conditions = frozenset() if node.op == "sum" else found[node.index]
            if node.op in SELECTIONS and place:
                known |= {(node.args[0].index, place == 1)}
            found[arg.index] = found.get(arg.index, known) & known
    return found


def only_where_used(outputs: list[Node]) -> list[Node]:
    """The same values, with a NaN argument for each call on an observation that does not use it."""
    nodes = reachable(outputs)
    if not any(is_call(node) and node.observed for node in nodes):
        return outputs
    graph, used = outputs[0].graph, _conditions_of_use(outputs, nodes)
    copies: dict[int, Node] = {}
    pending = nodes[::-1]
    while pending:
        node = pending.pop()
        conditions = sorted(used[node.index]) if is_call(node) and node.observed else []
        needed = [*node.args, *(graph.nodes[index] for index, _ in conditions)]
        if missing := [other for other in needed if other.index not in copies]:
            pending += [node, *missing]
            continue
        args = [copies[arg.index] for arg in node.args]
        for index, holds in conditions:
            choices = (args[-1], math.nan) if holds else (math.nan, args[-1])
            args[-1] = make("smooth_switch", copies[index], *choices)
        copies[node.index] = graph.copy(node, args)
    return [copies[output.index] for output in outputs]


def workspace(node: Node, out: str) -> str:
    """A call's memory: a vector for the result and each argument, then the last call's values."""
    size = len(node.args) + 1
    return f"""
    {out}.memory = alloca {FLOATS}, i32 {size + 1}
    {out}.last = getelementptr {FLOATS}, ptr {out}.memory, i32 {size}
    store {FLOATS} {literal(math.nan)}, ptr {out}.last
    store {FLOATS} {literal(math.nan)}, ptr {out}.memory"""


def call(node: Node, out: str, args: list[str]) -> str:
    """The lines that compute `node` into the register `out`."""
    label = out.removeprefix("%")
    stores = "".join(
        f"""
    {out}.at{j} = getelementptr {FLOATS}, ptr {out}.memory, i32 {j}
    store {FLOATS} {arg}, ptr {out}.at{j}"""
        for j, arg in enumerate(args, 1)
    )
    return f"""
    {out}.wanted = fcmp ord {FLOATS} {args[-1]}, {args[-1]}
    {out}.mask = bitcast {BOOLS} {out}.wanted to i{LANES}
    {out}.any = icmp ne i{LANES} {out}.mask, 0
    br i1 {out}.any, label {out}.call, label {out}.after, !prof {_SELDOM}
{label}.call:{stores}
    call void @each_{node.op}(ptr {out}.memory, i{LANES} {out}.mask)
    br label {out}.after
{label}.after:
    {out}.results = load {FLOATS}, ptr {out}.memory
    {out} = select {BOOLS} {out}.wanted, {FLOATS} {out}.results, {FLOATS} {literal(math.nan)}"""


def definition(op: str, arity: int) -> str:
    """The function that goes through the lanes in a mask, working in a call's memory."""
    if op in FILLED:
        return fill_definition(op)
    is_draw, helper = op.startswith(DRAW), _PRINCIPAL_ANGLE if op == "principal_angle" else ""
    if is_draw:
        callee, flags, helper = f"@{op}", "", draw_definition(op, arity)
    elif op in _C_LIBRARY:
        callee, flags = f"@{_C_LIBRARY[op]}", ""
    else:
        callee, flags = f"inttoptr (i64 {_scipy_address(op, arity)} to ptr)", ", i32 0"
    places, last = range(1, arity + 1), (arity + 1) * LANES
    compare = "".join(
        f"""
    %x{j}.p = getelementptr double, ptr %result, i32 {j * LANES}
    %x{j} = load double, ptr %x{j}.p
    %last{j}.p = getelementptr double, ptr %memory, i32 {last + j}
    %last{j} = load i64, ptr %last{j}.p
    store double %x{j}, ptr %last{j}.p
    %bits{j} = bitcast double %x{j} to i64
    %equal{j} = icmp eq i64 %bits{j}, %last{j}
    %repeat{j} = and i1 %equal{j}, {f"%repeat{j - 1}" if j > 1 else "true"}"""
        for j in places
    )
    return f"""{helper}
define internal void @each_{op}(ptr %memory, i{LANES} %mask) nounwind {{
entry:
    %last.p = getelementptr double, ptr %memory, i32 {last}
    br label %lane
lane:
    %left = phi i{LANES} [%mask, %entry], [%rest, %keep]
    %k = call i{LANES} @llvm.cttz.i{LANES}(i{LANES} %left, i1 true)
    %result = getelementptr double, ptr %memory, i{LANES} %k{compare}
    br i1 {"false" if is_draw else f"%repeat{arity}"}, label %keep, label %fresh
fresh:
    %y = call double {callee}({", ".join(f"double %x{j}" for j in places)}{flags})
    store double %y, ptr %last.p
    br label %keep
keep:
    %value = load double, ptr %last.p
    store double %value, ptr %result
    %lower = sub i{LANES} %left, 1
    %rest = and i{LANES} %left, %lower
    %more = icmp ne i{LANES} %rest, 0
    br i1 %more, label %lane, label %exit
exit:
    ret void
}}"""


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
