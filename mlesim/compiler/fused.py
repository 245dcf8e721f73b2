"""A NumPy function of a batch, run as one loop: a hundred calls from Python become one."""

from collections.abc import Callable
from functools import cache

import numpy as np

from mlesim.arrays import Floats
from mlesim.compiler.codegen.loop import Block, Loop
from mlesim.compiler.codegen.lowering import lowered_groups
from mlesim.compiler.graph import Graph
from mlesim.compiler.node_arrays import stacked

_ONE_ROW = np.zeros(1, dtype=np.int64)


def run_fused(function: Callable[..., Floats], constants: Floats, *arrays: Floats) -> Floats:
    """`function(constants, *arrays)`, whose arrays and result have the batch on their last axis.

    It must treat each member of the batch alike and alone, and so never branch on their values.
    """
    count = arrays[0].shape[-1]
    loop = _loop(function, len(constants), *[array.shape[:-1] for array in arrays])
    blocks = [np.ascontiguousarray(array).reshape(-1, 1, count) for array in arrays]
    return loop(_ONE_ROW, count, constants[:, None], *blocks)[:, 0]


@cache
def _loop(function: Callable[..., Floats], constants: int, *shapes: tuple[int, ...]) -> Loop:
    graph = Graph()
    known = [graph.input(k) for k in range(constants)]
    inputs = [
        [graph.input((j, index), observed=True) for index in np.ndindex(shape)]
        for j, shape in enumerate(shapes)
    ]
    pairs = zip(inputs, shapes, strict=True)
    arrays = [stacked(nodes, (*shape, 1)) if shape else nodes[0] for nodes, shape in pairs]
    result = function(stacked(known, (constants,)), *arrays)
    outputs = [graph.number(item) for item in np.asarray(result).ravel()]
    outputs, known, *inputs = lowered_groups(outputs, known, *inputs)
    return Loop(outputs, [Block(known, per_observation=False), *map(Block, inputs)], summed=False)
