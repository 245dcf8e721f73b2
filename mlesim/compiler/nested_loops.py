"""Nested loops and sums over arrays, as machine code. A sum within groups has a group in each lane.

Lanes never meet, and sums run in order, so a lane gets the same bits whatever the others hold.
Nothing checks an index: the caller's arrays must cover every loop.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from mlesim.compiler.codegen.instructions import BOOLS, FLOATS, LANES
from mlesim.compiler.codegen.lowering import lowered
from mlesim.compiler.codegen.machine import (
    MachineCode,
    broadcast,
    computed,
    preamble,
    register,
    workspaces,
)
from mlesim.compiler.graph import Graph, Node, reachable

#: A whole number, or the register that holds one.
Index = int | str
#: An array holds a vector of lanes on its last axis, or numbers that serve all lanes, or indices.
Holds = Literal["lanes", "numbers", "indices"]


class _Statement(NamedTuple):
    """Lines in which {0}, {1}... stand for the registers of `uses` and then of `defines`."""

    text: str
    uses: Sequence[Node] = ()
    defines: Sequence[Node] = ()


@dataclass
class Array:
    """Indexing loads a value, and assigning stores one, at that point of the program."""

    nest: LoopNest
    name: str
    axes: int
    holds: Holds

    def _address(self, index: Index | tuple[Index, ...]) -> str:
        places, total = index if isinstance(index, tuple) else (index,), f"%{self.name}.word0"
        for axis, place in zip(range(self.axes), places, strict=True):
            offset = self.nest.assigned(f"mul i64 {place}, %{self.name}.word{axis + 1}")
            total = self.nest.add(total, offset)
        return self.nest.assigned(f"inttoptr i64 {total} to ptr")

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Any:
        address = self._address(index)
        if self.holds == "indices":
            return self.nest.assigned(f"load i64, ptr {address}")
        text = f"{{0}} = load {FLOATS}, ptr {address}, align 8"
        if self.holds == "numbers":
            text = broadcast("{0}", "double", self.nest.assigned(f"load double, ptr {address}"))
        node = self.nest.fresh()
        self.nest.statements.append(_Statement(text, defines=[node]))
        return node

    def __setitem__(self, index: Index | tuple[Index, ...], value: Any) -> None:
        text = f"store {FLOATS} {{0}}, ptr {self._address(index)}, align 8"
        self.nest.statements.append(_Statement(text, [self.nest.graph.number(value)]))


@dataclass
class LoopNest:
    """Records a program. Arithmetic on loaded values goes in the outermost loop that has them."""

    graph: Graph = field(default_factory=Graph)
    arrays: list[Array] = field(default_factory=list)
    statements: list[_Statement] = field(default_factory=list)

    def array(self, name: str, axes: int, holds: Holds = "lanes") -> Array:
        """An argument with so many axes besides the lanes'. One of length 1 serves any index."""
        self.arrays.append(Array(self, name, axes, holds))
        return self.arrays[-1]

    def fresh(self) -> Node:
        return self.graph.input(len(self.graph.nodes), observed=True, varies=True)

    def assigned(self, instruction: str) -> str:
        name = f"%i{len(self.statements)}"
        self.statements.append(_Statement(f"{name} = {instruction}"))
        return name

    def add(self, first: Index, second: Index) -> str:
        return self.assigned(f"add i64 {first}, {second}")

    def sums(self, stop: Index, body: Callable[[str], Sequence[Any]], start: Index = 0) -> Any:
        """The sums of `body(k)` for k from `start` up to `stop`, which must be larger."""
        place = len(self.statements)
        name = f"loop{place}"
        self.statements.append(_Statement(""))  # The head, once the number of sums is known.
        terms = [self.graph.number(term) for term in body(f"%{name}.k")]
        totals, each = [self.fresh() for _ in terms], range(len(terms))
        phis = "".join(
            f"\n%{name}.sum{j} = phi {FLOATS} [zeroinitializer, %{name}.before], "
            f"[%{name}.more{j}, %{name}.next]"
            for j in each
        )
        self.statements[place] = _Statement(f"""br label %{name}.before
{name}.before:
    br label %{name}
{name}:
    %{name}.k = phi i64 [{start}, %{name}.before], [%{name}.following, %{name}.next]{phis}""")
        adds = "".join(f"%{name}.more{j} = fadd {FLOATS} %{name}.sum{j}, {{{j}}}\n" for j in each)
        results = "".join(
            f"\n{{{len(terms) + j}}} = phi {FLOATS} [%{name}.more{j}, %{name}.next]" for j in each
        )
        tail = f"""{adds}br label %{name}.next
{name}.next:
    %{name}.following = add i64 %{name}.k, 1
    %{name}.again = icmp slt i64 %{name}.following, {stop}
    br i1 %{name}.again, label %{name}, label %{name}.after
{name}.after:{results}"""
        self.statements.append(_Statement(tail, terms, totals))
        return totals

    def repeat(self, stop: Index, body: Callable[[str], None], start: Index = 0) -> None:
        def no_terms(k: str) -> tuple[()]:
            body(k)
            return ()

        self.sums(stop, no_terms, start)

    @contextmanager
    def if_any(self, condition: Node) -> Iterator[None]:
        """Skips its statements unless the condition holds in some lane."""
        name = f"if{len(self.statements)}"
        head = f"""%{name}.mask = bitcast {BOOLS} {{0}} to i{LANES}
    %{name}.any = icmp ne i{LANES} %{name}.mask, 0
    br i1 %{name}.any, label %{name}, label %{name}.after
{name}:"""
        self.statements.append(_Statement(head, [condition]))
        yield
        self.statements.append(_Statement(f"br label %{name}.after\n{name}.after:"))

    def compiled(self) -> Kernel:
        words = [f"%{a.name}.word{k}" for a in self.arrays for k in range(a.axes + 1)]
        arguments = "".join(
            f"{word}.p = getelementptr i64, ptr %words, i64 {k}\n{word} = load i64, ptr {word}.p\n"
            for k, word in enumerate(words)
        )
        needed, lines = self._lines()
        source = f"""{preamble(needed)}
define void @loop(ptr %words) nounwind "min-legal-vector-width"="512" {{
entry:
{workspaces(needed)}
{arguments}{lines}
    ret void
}}"""
        return Kernel(MachineCode(source, 1), [(a.name, a.axes, a.holds) for a in self.arrays])

    def _lines(self) -> tuple[list[Node], str]:
        """Each node is computed right after the last statement that defines one of its inputs."""
        nodes = lowered([node for s in self.statements for node in (*s.uses, *s.defines)])
        copies, last, texts = iter(nodes), dict[int, int](), [""]
        for statement in self.statements:
            uses, defines = ([next(copies) for _ in part] for part in statement[1:])
            last |= {node.index: len(texts) for node in defines}
            texts.append(statement.text.format(*map(register, (*uses, *defines))))
        needed, done = reachable(nodes), set(last)
        for node in needed:
            if node.index not in last:
                place = last[node.index] = max((last[a.index] for a in node.args), default=0)
                texts[place] = "\n".join([texts[place], *computed([node], [*node.args], done)])
        return needed, "\n".join(texts)


@dataclass(frozen=True)
class Kernel:
    code: MachineCode
    signature: list[tuple[str, int, Holds]]

    def __call__(self, arrays: Mapping[str, Any]) -> None:
        words = []
        for name, axes, holds in self.signature:
            array = arrays[name]
            lanes = ((LANES,), (8,)) if holds == "lanes" else ((), ())
            dtype = np.int64 if holds == "indices" else np.float64
            if (array.shape[axes:], array.strides[axes:]) != lanes or array.dtype != dtype:
                raise ValueError(f"{name} does not hold {holds} on {axes} axes: {array.shape}")
            steps = zip(array.shape[:axes], array.strides, strict=False)
            words += [array.ctypes.data, *(stride * (size > 1) for size, stride in steps)]
        packed = np.array(words, dtype=np.int64)
        self.code.run(packed.ctypes.data)
