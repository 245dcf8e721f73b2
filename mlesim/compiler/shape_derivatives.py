"""Derivatives in a shape argument, as of gammainc in its first, which have no closed form.

They are central differences of the function's logarithm, which is smooth on a known scale and keeps
its digits in the tails. Everything around the function is still differentiated exactly.
"""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from mlesim.compiler.graph import Node, make
from mlesim.compiler.special import smooth_switch

#: The step is 2**-9 of the scale. Five points then leave a truncation error of 1e-11 in the slope,
#: and a rounding error of 1e-9 in the curvature.
_STEP_EXPONENT = -9


def _beta_scales(a: Node, b: Node) -> list[Any]:
    spread = np.sqrt(1 + 1 / (1 / a + 1 / b))
    return [a / spread, b / spread]


def _gamma_scales(a: Node) -> list[Any]:
    return [a / np.sqrt(1 + a)]


def _bessel_scales(order: Node) -> list[Any]:
    return [np.sqrt(0.1 + abs(order))]


#: For each shape, the distance over which the logarithm bends.
_SCALES: dict[str, Callable[..., list[Any]]] = {
    "gammainc": _gamma_scales,
    "gammaincc": _gamma_scales,
    "betainc": _beta_scales,
    "betaincc": _beta_scales,
    "ive": _bessel_scales,
    "kve": _bessel_scales,
    "stdtr": lambda df: [df],
}


def shape_slope(node: Node, place: int) -> Any:
    """The slope in one shape, as an expression whose own first derivatives are right.

    "frozen" has its argument's value and no derivative; "displacement" is 0, with its argument's
    derivative. So the curvatures below add nothing until the slope is differentiated.
    """
    *shapes, x = node.args
    frozen = [make("frozen", shape) for shape in shapes]
    # Powers of two, so that adding a step rounds nothing.
    steps = [
        make("power_of_two", make("exponent", scale) + _STEP_EXPONENT)
        for scale in _SCALES[node.op](*frozen)
    ]

    def log_ratio(along: Collection[int], count: int) -> Any:
        moved = [s + count * steps[k] if k in along else s for k, s in enumerate(frozen)]
        return np.log(make(node.op, *moved, x) / make(node.op, *frozen, x))

    def bend(*along: int) -> Any:
        near, far = (log_ratio(along, k) + log_ratio(along, -k) for k in (1, 2))
        return make("frozen", (16 * near - far) / 12)

    near, far = (log_ratio([place], k) - log_ratio([place], -k) for k in (1, 2))
    change = (8 * near - far) / 12
    for k, shape in enumerate(shapes):
        mixed = bend(k) if k == place else (bend(k, place) - bend(k) - bend(place)) / 2
        change += mixed / steps[k] * make("displacement", shape)
    return smooth_switch(node == 0, 0.0, node * (change / steps[place]))
