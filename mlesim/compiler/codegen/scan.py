"""One loop along time that carries a state, as machine code. Its lanes are separate series.

Lanes never meet, so a series gets the same bits whichever others share its vector.
"""

import math
from typing import NamedTuple

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.compiler.codegen.draws import DRAW
from mlesim.compiler.codegen.instructions import BOOLS, FLOATS, INTS, LANES, SUFFIX, literal
from mlesim.compiler.codegen.lowering import lowered_groups
from mlesim.compiler.codegen.machine import (
    MachineCode,
    address,
    broadcast,
    computed,
    preamble,
    register,
    workspaces,
)
from mlesim.compiler.graph import Node, dependents, reachable


class Carried(NamedTuple):
    """Inputs that take the values `first` at the first step, and `following` at each next one."""

    inputs: list[Node]
    first: list[Node]
    following: list[Node]


class Scan:
    """Computes `outputs` at each step: (outputs, series, n), or their sums, (outputs, series).

    `point` are the inputs with one value for each series, and `columns` those with one at each
    step. The state's first values may use only the former.
    """

    def __init__(
        self,
        outputs: list[Node],
        state: Carried,
        point: list[Node],
        columns: list[Node],
        *,
        summed: bool,
    ) -> None:
        self._size, self._summed = len(outputs), summed
        outputs, point, columns, *carried = lowered_groups(outputs, point, columns, *state)
        source = _source(outputs, Carried(*carried), point, columns, summed)
        self._code = MachineCode(source, 5 + 2 * len(columns))

    def __call__(self, rows: Ints, n: int, point: Floats, columns: list[Floats]) -> Floats:
        """Series k has `point[:, k]`, and the row `rows[k]` of each C-ordered column.

        A column with a single row serves all series.
        """
        rows, point = np.ascontiguousarray(rows, dtype=np.int64), np.ascontiguousarray(point)
        count = len(rows)
        out = np.empty((self._size, count) if self._summed else (self._size, count, n))
        if out.size:
            # The loop checks no bounds. Read as unsigned, a negative row is too large as well.
            last = rows.view(np.uint64).max()
            if any(c.shape[1] != n or 1 < len(c) <= last for c in columns):
                raise IndexError(f"A row or a step is outside {[c.shape for c in columns]}")
            described = [word for c in columns for word in (c.ctypes.data, len(c))]
            pointers = rows.ctypes.data, point.ctypes.data, out.ctypes.data
            self._code.run(count, n, *pointers, *described)
        return out


def _series_of_lanes() -> list[str]:
    """Each lane's series and row. Spare lanes read and write as the last series does."""
    return [
        f"""
    %wanted{lane} = add i64 %i, {lane}
    %series{lane} = call i64 @llvm.smin.i64(i64 %wanted{lane}, i64 %last)
    %chosen{lane}.p = getelementptr i64, ptr %rows, i64 %series{lane}
    %chosen{lane} = load i64, ptr %chosen{lane}.p"""
        for lane in range(LANES)
    ]


def _point_load(node: Node, layer: int) -> str:
    """Spare lanes get NaN, and so make no calls."""
    name = register(node)
    return f"""{address(f"{name}.p", "%point", layer, "%count", "%i", "1")}
    {name} = call {FLOATS} @llvm.masked.load.{SUFFIX}.p0(
        ptr {name}.p, i32 8, {BOOLS} %live, {FLOATS} {literal(math.nan)})"""


def _column_load(node: Node, place: int) -> tuple[list[str], list[str]]:
    """The lines that find each lane's row of a column, and those that read one step of them."""
    name, vector = register(node), "undef"
    before, body = [f"{name}.single = icmp eq i64 %height{place}, 1"], []
    for lane in range(LANES):
        own = f"{name}.{lane}"
        before.append(f"{own}.r = select i1 {name}.single, i64 0, i64 %chosen{lane}")
        before.append(address(f"{own}.p", f"%in{place}", 0, "1", f"{own}.r", "%n"))
        filled = name if lane == LANES - 1 else own
        body.append(f"""
    {own}.at = getelementptr double, ptr {own}.p, i64 %t
    {own}.x = load double, ptr {own}.at
    {filled} = insertelement {FLOATS} {vector}, double {own}.x, i32 {lane}""")
        vector = filled
    return before, body


def _store(value: str, layer: int, width: str, step: str) -> list[str]:
    """From the last lane down, so that the last series overwrites what the spare lanes stored."""
    return [
        f"""{address(f"%out{layer}.{lane}", "%out", layer, "%count", f"%series{lane}", width)}
    %out{layer}.{lane}.at = getelementptr double, ptr %out{layer}.{lane}, i64 {step}
    %out{layer}.{lane}.x = extractelement {FLOATS} {value}, i32 {lane}
    store double %out{layer}.{lane}.x, ptr %out{layer}.{lane}.at"""
        for lane in reversed(range(LANES))
    ]


def _source(
    outputs: list[Node], state: Carried, point: list[Node], columns: list[Node], summed: bool
) -> str:
    given, each_step = [*point, *columns, *state.inputs], [*outputs, *state.following]
    needed = reachable([*each_step, *state.first])
    draws = [node for node in needed if node.op.startswith(DRAW)]
    varying = dependents(needed, [*columns, *state.inputs, *draws])
    done = {node.index for node in given}
    before = [*_series_of_lanes(), *(_point_load(node, k) for k, node in enumerate(point))]
    before += computed([node for node in needed if node.index not in varying], given, done)
    body, after = list[str](), list[str]()
    for place, column in enumerate(columns):
        find, read = _column_load(column, place)
        before, body = before + find, body + read
    body += computed(each_step, given, done)
    carried = [tuple(map(register, nodes)) for nodes in zip(*state, strict=True)]
    for k, output in enumerate(outputs):
        if summed:
            carried.append((f"%sum{k}", "zeroinitializer", f"%sum{k}.next"))
            body.append(f"%sum{k}.next = fadd {FLOATS} %sum{k}, {register(output)}")
            after += _store(f"%sum{k}.next", k, "1", "0")
        else:
            body += _store(register(output), k, "%n", "%t")
    return _FRAME.format(
        preamble=preamble(needed),
        workspaces=workspaces(needed),
        columns="".join(f", ptr %in{c}, i64 %height{c}" for c in range(len(columns))),
        before="\n".join(before),
        carried="\n".join(
            f"{name} = phi {FLOATS} [{first}, %start], [{following}, %advance]"
            for name, first, following in carried
        ),
        body="\n".join(body),
        after="\n".join(after),
    )


_FRAME = f"""
{{preamble}}
declare i64 @llvm.smin.i64(i64, i64)

define void @loop(i64 %count, i64 %n, ptr %rows, ptr %point, ptr noalias %out{{columns}})
        nounwind "min-legal-vector-width"="512" {{{{
entry:
    {{workspaces}}
    %last = sub i64 %count, 1
    br label %lanes
lanes:
    %i = phi i64 [0, %entry], [%next_i, %done]
    %left = sub i64 %count, %i
    {broadcast("%lefts", "i64", "%left")}
    %live = icmp slt {INTS} <{", ".join(f"i64 {lane}" for lane in range(LANES))}>, %lefts
    {{before}}
    br label %start
start:
    br label %step
step:
    %t = phi i64 [0, %start], [%next_t, %advance]
    {{carried}}
    {{body}}
    br label %advance
advance:
    %next_t = add i64 %t, 1
    %more_steps = icmp slt i64 %next_t, %n
    br i1 %more_steps, label %step, label %done
done:
    {{after}}
    %next_i = add i64 %i, {LANES}
    %more_series = icmp slt i64 %next_i, %count
    br i1 %more_series, label %lanes, label %exit
exit:
    ret void
}}}}
"""
