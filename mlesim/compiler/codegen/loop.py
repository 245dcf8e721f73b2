"""One loop over rows and their observations, as machine code. Its lanes are observations."""

from dataclasses import dataclass

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.compiler.codegen.instructions import (
    BOOLS,
    FLOATS,
    INTS,
    LANES,
    SUFFIX,
    literal,
    repeated,
)
from mlesim.compiler.codegen.machine import (
    MachineCode,
    address,
    broadcast,
    computed,
    preamble,
    register,
    workspaces,
)
from mlesim.compiler.graph import Node, reachable

# NumPy's stable C interface fixes where an array keeps its address and its shape. To ask for them
# from Python would cost more than many a loop does.
_DATA_FIELD, _SHAPE_FIELD = object.__basicsize__, object.__basicsize__ + 16


@dataclass(frozen=True)
class Block:
    """The nodes whose values come from one C-ordered array: (len(nodes), rows[, n]).

    An array with a single row serves all rows.
    """

    nodes: list[Node]
    per_observation: bool = True
    #: Whether the loop's `rows` index it; otherwise its rows are taken in order.
    indexed: bool = False


class Loop:
    """Computes `outputs` for each row: (outputs, rows) if `summed`, else (outputs, rows, n).

    The outputs of a summed loop see the observations only through "sum" nodes. A loop that is
    not `optimised` is quicker to compile and slower to run.
    """

    def __init__(
        self, outputs: list[Node], blocks: list[Block], *, summed: bool, optimised: bool = True
    ) -> None:
        self._size, self._summed = len(outputs), summed
        source = _source(outputs, blocks, summed)
        self._code = MachineCode(source, 4 + len(blocks), optimised=optimised)

    def __call__(self, rows: Ints, n: int, *arrays: Floats) -> Floats:
        count = len(rows)
        out = np.empty((self._size, count) if self._summed else (self._size, count, n))
        if out.size:
            self._code.run(count, n, id(rows), id(out), *map(id, arrays))
        return out


def _unpacked(array: str, height: str | None = None) -> str:
    """The lines that read an array's address, and its second dimension, from its Python object."""
    lines = f"""
    {array}.field = getelementptr i8, ptr {array}.object, i64 {_DATA_FIELD}
    {array} = load ptr, ptr {array}.field"""
    if height is None:
        return lines
    return f"""{lines}
    {height}.field = getelementptr i8, ptr {array}.object, i64 {_SHAPE_FIELD}
    {height}.shape = load ptr, ptr {height}.field
    {height}.p = getelementptr i64, ptr {height}.shape, i64 1
    {height} = load i64, ptr {height}.p"""


def _loads(blocks: list[Block], needed: set[int]) -> tuple[list[str], list[str]]:
    """The lines that fetch inputs: once for each row, and once for each vector of it."""
    per_row, per_vector = [], []
    for b, block in enumerate(blocks):
        per_row.append(f"""
    %single{b} = icmp eq i64 %height{b}, 1
    %row{b} = select i1 %single{b}, i64 0, i64 {"%chosen" if block.indexed else "%i"}""")
        for layer, node in enumerate(block.nodes):
            if node.index not in needed:
                continue
            name, width = f"%v{node.index}", "%n" if block.per_observation else "1"
            per_row.append(address(f"{name}.p", f"%in{b}", layer, f"%height{b}", f"%row{b}", width))
            if block.per_observation:
                per_vector.append(f"""
    {name}.at = getelementptr double, ptr {name}.p, i64 %j
    {name}.soon = getelementptr double, ptr {name}.at, i64 256
    call void @llvm.prefetch.p0(ptr {name}.soon, i32 0, i32 3, i32 1)
    {name} = call {FLOATS} @llvm.masked.load.{SUFFIX}.p0(
        ptr {name}.at, i32 8, {BOOLS} %live, {FLOATS} {literal(0.5)})""")
            else:
                per_row.append(f"{name}.x = load double, ptr {name}.p")
                per_row.append(broadcast(name, "double", f"{name}.x"))
    return per_row, per_vector


def _source(outputs: list[Node], blocks: list[Block], summed: bool) -> str:
    given = [node for block in blocks for node in block.nodes]
    needed = reachable(outputs, stop=given)
    per_row, body = _loads(blocks, {node.index for node in needed})
    sums = [node for node in needed if node.op == "sum"]
    done = {node.index for node in (*given, *sums)}
    body += computed([node.args[0] for node in sums] if summed else outputs, given, done)
    totals, after = [], []
    for node in sums:
        name = register(node)
        totals.append(f"{name}.sum = phi {FLOATS} [zeroinitializer, %row], [{name}.next, %advance]")
        body.append(f"""
    {name}.more = fadd {FLOATS} {name}.sum, {register(node.args[0])}
    {name}.next = select {BOOLS} %live, {FLOATS} {name}.more, {FLOATS} {name}.sum""")
        after.append(f"""
    {name}.x = call reassoc double @llvm.vector.reduce.fadd.{SUFFIX}(
        double -0.0, {FLOATS} {name}.next){broadcast(name, "double", f"{name}.x")}""")
    after += computed(outputs, [*given, *sums], done)
    for k, output in enumerate(outputs):
        per_row.append(address(f"%out{k}", "%out", k, "%count", "%i", "1" if summed else "%n"))
        if summed:
            after.append(f"""
    %total{k} = extractelement {FLOATS} {register(output)}, i32 0
    store double %total{k}, ptr %out{k}""")
        else:
            body.append(f"""
    %out{k}.at = getelementptr double, ptr %out{k}, i64 %j
    call void @llvm.masked.store.{SUFFIX}.p0(
        {FLOATS} {register(output)}, ptr %out{k}.at, i32 8, {BOOLS} %live)""")
    return _FRAME.format(
        preamble=preamble(needed),
        workspaces=workspaces(needed),
        blocks="".join(f", ptr %in{b}.object" for b in range(len(blocks))),
        arrays="".join(_unpacked(f"%in{b}", f"%height{b}") for b in range(len(blocks))),
        per_row="\n".join(per_row),
        totals="\n".join(totals),
        body="\n".join(body),
        after="\n".join(after),
    )


_FRAME = f"""
{{preamble}}
declare void @llvm.prefetch.p0(ptr, i32, i32, i32)
declare void @llvm.masked.store.{SUFFIX}.p0({FLOATS}, ptr, i32, {BOOLS})
declare double @llvm.vector.reduce.fadd.{SUFFIX}(double, {FLOATS})

define void @loop(i64 %count, i64 %n, ptr %rows.object, ptr %out.object{{blocks}})
        nounwind "min-legal-vector-width"="512" {{{{
entry:
    {{workspaces}}
    {_unpacked("%rows")}
    {_unpacked("%out")}
    {{arrays}}
    {broadcast("%ends", "i64", "%n")}
    br label %row
row:
    %i = phi i64 [0, %entry], [%next_i, %next_row]
    %chosen.p = getelementptr i64, ptr %rows, i64 %i
    %chosen = load i64, ptr %chosen.p
    {{per_row}}
    br label %vector
vector:
    %j = phi i64 [0, %row], [%next_j, %advance]
    %places = phi {INTS} [<{", ".join(f"i64 {lane}" for lane in range(LANES))}>, %row],
                         [%next_places, %advance]
    {{totals}}
    %live = icmp slt {INTS} %places, %ends
    {{body}}
    br label %advance
advance:
    %next_places = add {INTS} %places, {repeated("i64", LANES)}
    %next_j = add i64 %j, {LANES}
    %more_vectors = icmp slt i64 %next_j, %n
    br i1 %more_vectors, label %vector, label %done
done:
    {{after}}
    br label %next_row
next_row:
    %next_i = add i64 %i, 1
    %more_rows = icmp slt i64 %next_i, %count
    br i1 %more_rows, label %row, label %exit
exit:
    ret void
}}}}
"""
