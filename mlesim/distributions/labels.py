"""The order of a mixture's like components, which can be exchanged without changing it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions.reading import Known
from mlesim.distributions.signatures import call_with, wanted_names

if TYPE_CHECKING:
    from mlesim.distributions.parameters import Parameterized


#: A last weight, being one minus the rest, equals a fixed one only to about this many digits.
_SHARE_DIGITS = 13


@dataclass(frozen=True)
class LikeComponents:
    """For each component of one family, its own names in that family's order, then its weight."""

    names: tuple[tuple[str, ...], ...]

    def renamed(self, new_names: Mapping[str, str]) -> LikeComponents:
        return LikeComponents(tuple(tuple(new_names.get(k, k) for k in own) for own in self.names))

    def with_predictors(
        self, predictors: Mapping[str, tuple[Hashable, Sequence[str]]]
    ) -> list[LikeComponents]:
        """When `predictors`, each a kind and its coefficients, replace some of the names."""
        groups: dict[Hashable, list[tuple[str, ...]]] = {}
        for own in self.names:
            kinds, names = zip(*(predictors.get(name, (None, [name])) for name in own), strict=True)
            groups.setdefault(kinds, []).append(tuple(chain(*names)))
        return [LikeComponents(tuple(group)) for group in groups.values()]

    def reparameterized(self, replaced: Mapping[str, Floats], inputs: Set[str]) -> LikeComponents:
        """When some names become functions of the `inputs`, with the `replaced` values on trial.

        The components stay alike if each such name has one value in all, as a common sigma does.
        """
        kept = [
            names
            for names in zip(*self.names, strict=True)
            if not all(
                k in replaced and np.array_equal(replaced[k], replaced[names[0]]) for k in names
            )
        ]
        changed = any(name in replaced or name in inputs for names in kept for name in names)
        return LikeComponents(() if changed else tuple(zip(*kept, strict=True)))


def exchangeable(model: Parameterized) -> Iterator[list[list[str]]]:
    """The groups of components that are still alike after `fix` and `restrict`.

    Each component is a list of its estimated names. Inner mixtures come before outer ones.
    """
    fixed = dict(model.fixed)
    for name in model.implied:
        if fixed.keys() >= set(wanted_names(model.derived[name], [])):
            fixed[name] = call_with(model.derived[name], fixed)
    for like in model.like_components:
        groups: dict[tuple[object, ...], list[list[str]]] = {}
        for own in like.names:
            if {*fixed, *model.names} >= set(own):  # A regression may have replaced some.
                key = tuple(_setting(fixed[k]) if k in fixed else model.domain(k) for k in own)
                groups.setdefault(key, []).append([name for name in own if name not in fixed])
        yield from (group for group in groups.values() if len(group) > 1)


def _setting(value: Known) -> object:
    if isinstance(value, str):
        return value
    return np.asarray(value).tobytes() if np.ndim(value) else f"{value:.{_SHARE_DIGITS}g}"


def in_order(model: Parameterized, theta: Floats, truth: Floats | None = None) -> Floats:
    """Each column of theta with like components in the order of their first parameter."""
    if not model.like_components:
        return theta
    true = None if truth is None else with_implied(model, model.named(truth))
    values = with_implied(model, dict(zip(model.params, theta[:, None], strict=True)))
    ordered = sorted_by_name(model, values, true)
    return np.array([ordered[name][0] for name in model.params])


def with_implied(model: Parameterized, values: Mapping[str, Any]) -> dict[str, Any]:
    """`values`, and each last weight that follows from them."""
    known, values = {**model.fixed, **values}, dict(values)
    for name in model.implied.keys() - values.keys():
        wanted = set(wanted_names(model.derived[name], []))
        if known.keys() >= wanted and values.keys() & wanted:
            values[name] = call_with(model.derived[name], known)
    return values


def sorted_by_name(
    model: Parameterized, values: Mapping[str, Floats], truth: Mapping[str, float] | None = None
) -> dict[str, Floats]:
    """Each name has estimates, (B,), above any rows that go with them, such as standard errors.

    Where components of the `truth` share a value, their estimates of it come in any order. Such a
    parameter cannot tell them apart, so the next one does.
    """
    ordered = dict(values)
    for group in exchangeable(model):
        given = [[name for name in own if name in values] for own in group]
        places = {tuple(name in values for name in own) for own in group}
        if len(places) > 1 or not given[0]:  # Some component's values would have nowhere to go.
            continue
        table = np.array([[ordered[name] for name in own] for own in given])
        circular = np.array([model.domain(name).circular for name in given[0]])
        if truth is None or not truth.keys() >= {name for own in given for name in own}:
            keys = _unwound(table[:, :, 0], circular, -np.pi)
            order = np.lexsort(keys[:, ::-1].swapaxes(0, 1), axis=0)
        else:
            true = _unwound(
                np.array([[[truth[k]] for k in own] for own in given]), circular, -np.pi
            )
            # A circle is cut between the last true angle and the first, where few estimates lie.
            cut = (true[0] + true[-1]) / 2 - np.pi
            order = _order_in_ties(_unwound(table[:, :, 0], circular, cut), true[..., 0])
        table = np.take_along_axis(table, order[:, None, None], axis=0)
        for own, rows in zip(given, table, strict=True):
            ordered |= dict(zip(own, rows, strict=True))
    if model.restrictions and values.keys() >= model.params.keys():
        # A user's constraint may have chosen the labels in another way.
        allowed = model.region.contains(np.array([ordered[name][0] for name in model.params]))
        return {name: np.where(allowed, ordered[name], old) for name, old in values.items()}
    return ordered


def _unwound(values: Floats, circular: Bools, cut: Floats | float) -> Floats:
    """`values`, (components, names, B), with each angle in the turn that begins at `cut`."""
    return (
        np.where(circular[:, None], cut + (values - cut) % (2 * np.pi), values)
        if circular.any()
        else values
    )


def _order_in_ties(values: Floats, truth: Floats) -> Ints:
    """`values` is (components, names, B), and `truth`, which is in order, (components, names)."""
    order = np.argsort(values[:, 0], axis=0, kind="stable")
    for j in range(1, values.shape[1]):
        tie = np.r_[0, np.cumsum((truth[1:, :j] != truth[:-1, :j]).any(axis=1))]
        keys = np.take_along_axis(values[:, j], order, axis=0)
        within = np.lexsort((keys, np.broadcast_to(tie[:, None], keys.shape)), axis=0)
        order = np.take_along_axis(order, within, axis=0)
    return order
