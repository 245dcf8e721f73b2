"""What the loops share: the lines that compute nodes, and their way to machine code.

LLVM is called through llvmlite, Numba's own back end. Since a graph is already straight-line
vector code, it needs no type inference and no optimisation passes: a loop compiles in about 10 ms,
so one `fit` and a billion-observation study can share one path, and agree to the bit.
"""

import ctypes
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from mlesim.compiler.codegen.calls import LIBRARY, call, definition, is_call, workspace
from mlesim.compiler.codegen.instructions import (
    BOOLS,
    DECLARATIONS,
    FLOATS,
    LANES,
    SUFFIX,
    instruction,
    literal,
)
from mlesim.compiler.graph import Node, reachable


class MachineCode:
    """The function `@loop` of `source`, which takes `arity` integers and runs without the GIL."""

    def __init__(self, source: str, arity: int, *, optimised: bool = True) -> None:
        target, cpu, features = _host()
        machine = target.create_target_machine(
            cpu=cpu, features=features, opt=2 * optimised, jit=True
        )
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(source), machine)
        self._engine.finalize_object()  # The engine owns the code, and so must be kept.
        address = self._engine.get_function_address("loop")
        self.run = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * arity)(address)


@cache
def _host() -> tuple[Any, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return llvm.Target.from_default_triple(), llvm.get_host_cpu_name(), features


def preamble(nodes: list[Node]) -> str:
    """What a module that computes `nodes` must declare and define."""
    calls = {node.op: len(node.args) for node in nodes if is_call(node)}
    return "\n".join(
        [
            DECLARATIONS,
            *(definition(op, arity) for op, arity in calls.items()),
            LIBRARY,
            f"declare {FLOATS} @llvm.masked.load.{SUFFIX}.p0(ptr, i32, {BOOLS}, {FLOATS})",
        ]
    )


def workspaces(nodes: list[Node]) -> str:
    """The memory for the calls among `nodes`, which belongs in a function's first block."""
    return "\n".join(workspace(node, register(node)) for node in nodes if is_call(node))


def broadcast(out: str, kind: str, scalar: str) -> str:
    vector = f"<{LANES} x {kind}>"
    return f"""
    {out}.one = insertelement {vector} undef, {kind} {scalar}, i32 0
    {out} = shufflevector {vector} {out}.one, {vector} undef, <{LANES} x i32> zeroinitializer"""


def address(out: str, base: str, layer: int, height: str, row: str, width: str) -> str:
    """The start of base[layer, row] in an array of shape (layers, height, width)."""
    return f"""
    {out}.layer = mul i64 {height}, {layer}
    {out}.row = add i64 {out}.layer, {row}
    {out}.offset = mul i64 {out}.row, {width}
    {out} = getelementptr double, ptr {base}, i64 {out}.offset"""


def register(node: Node) -> str:
    return literal(node.payload) if node.op == "constant" else f"%v{node.index}"


def computed(outputs: list[Node], given: list[Node], done: set[int]) -> list[str]:
    """The lines for whatever `outputs` need that is not yet `done`."""
    fresh = [
        n for n in reachable(outputs, stop=given) if n.index not in done and n.op != "constant"
    ]
    done.update(node.index for node in fresh)
    return [
        (call if is_call(node) else instruction)(
            node, register(node), list(map(register, node.args))
        )
        for node in fresh
    ]
