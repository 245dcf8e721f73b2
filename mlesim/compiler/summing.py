"""Sums over observations, with the parameters' factors taken out of the loop.

Most of a derivative's operations multiply by something that is the same for every observation.
No product is ever multiplied out, and the user's own terms stay whole, since an expanded square
would cancel far from the origin.
"""

from collections.abc import Collection

from mlesim.compiler.graph import SELECTIONS, Node, make, reachable

#: By the index of a term of the observations: that term, and its factor.
_Combination = dict[int, tuple[Node, Node]]
_MOST_TERMS = 16


def summed(outputs: list[Node], varying: Collection[int]) -> list[Node]:
    """The sum of each output. The first is the value; `varying` nodes differ by observation."""
    plain = [make("sum", output) for output in outputs]
    whole = {node.index for node in reachable(outputs[:1])}
    known: dict[int, _Combination] = {}
    for node in reachable(outputs):
        one = node.graph.constant(1)
        if node.index not in varying:
            known[node.index] = {} if node.is_constant(0) else {one.index: (one, node)}
            continue
        parts = (
            None if node.index in whole else _combined(node, [known[a.index] for a in node.args])
        )
        known[node.index] = _alone(node) if parts is None or len(parts) > _MOST_TERMS else parts
    factored = [_total(output, known[output.index]) for output in outputs]
    return min(plain, factored, key=lambda totals: _work(totals, varying))


def _alone(node: Node) -> _Combination:
    return {node.index: (node, node.graph.constant(1))}


def _combined(node: Node, args: list[_Combination]) -> _Combination | None:
    if node.op in ("add", "sub", "neg"):
        last = list(args[-1].values())
        signed = last if node.op == "add" else [(term, -factor) for term, factor in last]
        return _gathered([*(args[0].values() if len(args) == 2 else ()), *signed])
    if node.op in SELECTIONS:
        condition = node.args[0]
        taken = [(make("smooth_switch", condition, t, 0.0), f) for t, f in args[1].values()]
        other = [(make("smooth_switch", condition, 0.0, t), f) for t, f in args[2].values()]
        return _gathered(taken + other)
    if node.op != "mul":
        return None
    if not any(all(term.is_constant(1) for term, _ in side.values()) for side in args):
        pairs = zip(node.args, args, strict=True)
        args = [side if len(side) == 1 else _alone(arg) for arg, side in pairs]
    return _gathered([(a * b, f * g) for a, f in args[0].values() for b, g in args[1].values()])


def _gathered(pairs: list[tuple[Node, Node]]) -> _Combination:
    found: _Combination = {}
    for term, factor in pairs:
        found[term.index] = (term, found[term.index][1] + factor if term.index in found else factor)
    return found


def _total(output: Node, parts: _Combination) -> Node:
    total = output.graph.constant(0)
    for term, factor in parts.values():
        total += factor * make("sum", term)
    return total


def _work(totals: list[Node], varying: Collection[int]) -> int:
    """About how many operations each observation costs."""
    sums = [node for node in reachable(totals) if node.op == "sum"]
    inner = reachable(node.args[0] for node in sums)
    return len(sums) + sum(node.observed or node.index in varying for node in inner)
