"""The graph of a recursion: its state's first and following values, and what each step gives."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mlesim.compiler.codegen.scan import Carried
from mlesim.compiler.graph import Graph, Node, reachable
from mlesim.compiler.recording import require_few_nodes, traced
from mlesim.compiler.recursion.steps import GENERATOR, SIZE, Step, Steps
from mlesim.compiler.recursion.traced_generator import TracedGenerator
from mlesim.compiler.rewriting.stable_forms import expanded, rewritten


@dataclass(frozen=True)
class Trace:
    """Equal to any other trace of the same operations."""

    key: Hashable
    outputs: list[Node] = field(compare=False)
    state: Carried = field(compare=False)
    parameters: list[Node] = field(compare=False)
    #: A sampler's last constant is the bit generator's address.
    constants: list[Node] = field(compare=False)
    columns: list[Node] = field(compare=False)
    #: The first values of the last few columns, which are those known beforehand.
    firsts: list[Node] = field(compare=False)

    def in_stable_form(self) -> "Trace":
        graph = Graph()

        def stable(nodes: list[Node]) -> list[Node]:
            return [_copied(expanded(rewritten(node)), graph) for node in nodes]

        inputs = map(stable, (self.parameters, self.constants, self.columns, self.firsts))
        trace = Trace(self.key, stable(self.outputs), Carried(*map(stable, self.state)), *inputs)
        require_few_nodes(graph)
        return trace


def _copied(output: Node, graph: Graph) -> Node:
    copies: dict[int, Node] = {}
    for node in reachable([output]):
        copies[node.index] = graph.copy(node, [copies[arg.index] for arg in node.args])
    return copies[output.index]


class Tracer:
    """Traces one use of the steps. The names in `positive` are promised to be above 0."""

    def __init__(self, steps: Steps, constants: Iterable[str], positive: Collection[str]) -> None:
        self._steps, self._constants, self._positive = steps, list(constants), positive

    def terms(self) -> Trace:
        values = self._inputs(Graph(defers=True, keeps_nan=True))
        return self._trace(values, _outputs(self._steps.term, values), self._steps.columns)

    def states(self) -> Trace:
        values = self._inputs(Graph(defers=True, keeps_nan=True))
        return self._trace(values, [values[k] for k in self._steps.state], self._steps.columns)

    def draws(self) -> Trace:
        graph, steps = Graph(keeps_nan=True), self._steps
        assert steps.draw is not None
        values, address = self._inputs(graph), graph.input("generator")
        rng = TracedGenerator(address)
        drawn = _outputs(steps.draw, values, {GENERATOR: rng, SIZE: 1})
        trace = self._trace(
            values | dict(zip(steps.series, drawn, strict=True)), drawn, steps.known
        )
        return replace(trace, constants=[*trace.constants, address])

    def _inputs(self, graph: Graph) -> dict[str, Node]:
        steps = self._steps
        varying = (*steps.parameters, *steps.state)
        return {
            name: graph.input(("step", j), varies=name in varying, positive=name in self._positive)
            for j, name in enumerate((*steps.columns, *self._constants, *varying))
        }

    def _trace(self, values: dict[str, Node], outputs: list[Node], columns: Sequence[str]) -> Trace:
        steps, graph = self._steps, outputs[0].graph
        at_first = {name: graph.input(("first", j)) for j, name in enumerate(steps.known)}
        first, following = (
            _outputs(steps.initial, values | at_first),
            _outputs(steps.update, values),
        )
        require_few_nodes(graph)
        sizes = (*map(len, (steps.series, steps.known, steps.state, steps.parameters)),)
        return Trace(
            (graph.key, sizes, *(node.index for node in (*outputs, *first, *following))),
            outputs,
            Carried([values[name] for name in steps.state], first, following),
            [values[name] for name in steps.parameters],
            [values[name] for name in self._constants],
            [values[name] for name in columns],
            list(at_first.values()),
        )


def _outputs(
    step: Step, values: Mapping[str, Node], others: Mapping[str, Any] | None = None
) -> list[Node]:
    graph = next(iter(values.values())).graph
    answers = traced(step, {"values": {**values, **(others or {})}})
    return [graph.number(answer) for answer in answers]
