"""Draws of an array from its density alone.

A continuous one is drawn by rejection, in coordinates that fill all of space. A discrete one is
drawn from a table of its outcomes.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from mlesim.arrays import Floats
from mlesim.distributions.array_domains import ArrayDomain
from mlesim.errors import InputError

#: From an array with the entries on its first axes, and M observations on its last.
LogDensity = Callable[[Floats], Floats]

#: The proposal is the sinh of a t. It then has heavier tails than any power, along every axis.
_DEGREES = 4.0
#: The spread of asinh(z) that a step aims at. The t's scale is near it, so that the two overlap.
_SPREAD, _PROPOSAL_SCALES = 0.75, (0.6, 0.75, 0.9, 1.2, 2.0)
#: In those spreads, the distance past which a draw counts for no more. The first suits a very heavy
#: tail, which would widen the proposal until the peak was lost, and the second suits several modes.
_FARTHEST = (2.0, np.inf)
#: Draws for each step of the adaptation, of which this share must count after tempering.
_POPULATION, _EFFECTIVE_SHARE = 4096, 0.05
#: Each step moves or narrows the proposal by about a factor of 3, so these span 1e100.
_MOST_STEPS, _SETTLED_STEPS = 220, 4
#: A proposal that sees only 70% of the mass is then as bad as one that is 25 times as slow.
_MISSED_MASS = 10
#: Draws that measure the mass, to about 0.3%, and the height of the envelope.
_PILOT = 1 << 17
#: The envelope is this much above the highest ratio seen, which the true supremum may pass.
_MARGIN = 1.15
#: Past this many proposals for each draw, a study would be too slow to be of use.
_MOST_PROPOSALS = 2000
#: Proposals made at once, which bounds the memory.
_CHUNK = 1 << 15
#: A table may have this many outcomes, which is 32 MB, and leave out this much of the mass.
_MOST_OUTCOMES, _LEFT_OUT = 1 << 22, 1e-12
#: Two sets of draws are compared at these quantiles. Noise stays within this many standard errors.
_LEVELS, _NOISE = np.array([0.02, 0.25, 0.5, 0.75, 0.98]), 6.0
#: The error allowed in a mass, as from a normalising constant typed to five digits.
_NORMALISED = 1e-4


class ArraySampler(ABC):
    mass: float
    #: The mass is within this of the truth.
    error: float
    #: False if some of the mass may have been missed altogether.
    is_reliable = True

    @staticmethod
    def of(
        log_density: LogDensity, support: ArrayDomain, hints: Floats, draws: Floats | None = None
    ) -> "ArraySampler":
        """`hints` are numbers near which the entries may lie, and `draws` are from the density."""
        with np.errstate(all="ignore"):
            if support.discrete:
                return _Table(log_density, support)
            return _Rejection(log_density, support, hints, draws)

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        """With the observations on the first axis."""
        if not abs(self.mass - 1) <= _NORMALISED + self.error:
            raise InputError(
                f"The density has a total mass of about {self.mass:.3g}, not 1, so no sampler can "
                "be derived from it. Look for a missing constant, or a wrong `support`. "
                "If it has modes that lie far apart, give the model `sample`."
            )
        return self._draw(rng, size)

    @abstractmethod
    def _draw(self, rng: np.random.Generator, size: int) -> Floats: ...


class _Table(ArraySampler):
    def __init__(self, log_density: LogDensity, support: ArrayDomain) -> None:
        self.error, axes = 0.0, [_first_values(support)] * support.size
        while True:
            if math.prod(map(len, axes)) > _MOST_OUTCOMES:
                raise InputError(
                    f"The density spreads over more than {_MOST_OUTCOMES:,} outcomes, which is too "
                    "many to list. Give the model `sample`."
                )
            outcomes = np.array(np.meshgrid(*axes, indexing="ij"))
            table = np.exp(log_density(outcomes.reshape(support.size, -1))).reshape(
                outcomes.shape[1:]
            )
            self.mass = float(table.sum())
            # An axis is long enough once its outer quarter adds nothing.
            short = [
                not np.moveaxis(table, k, 0)[-(len(axis) // 4) :].sum() < _LEFT_OUT * self.mass
                for k, axis in enumerate(axes)
            ]
            if support.values or not any(short):
                break
            pairs = zip(axes, short, strict=True)
            sizes = [len(axis) * (1 + more) for axis, more in pairs]
            axes = [np.arange(support.low, support.low + size, dtype=float) for size in sizes]
        possible = table.ravel() > 0
        self._outcomes = outcomes.reshape(support.size, -1).T[possible]
        self._cumulative = np.cumsum(table.ravel()[possible])

    def _draw(self, rng: np.random.Generator, size: int) -> Floats:
        levels = rng.random(size) * self._cumulative[-1]
        return np.asarray(self._outcomes[np.searchsorted(self._cumulative, levels)])


def _first_values(support: ArrayDomain) -> Floats:
    return np.array(support.values) if support.values else support.low + np.arange(8.0)


@dataclass(frozen=True)
class _Proposal:
    """centre + factor @ sinh(scale * t), in the support's free coordinates."""

    centre: Floats
    factor: Floats
    scale: float = _SPREAD

    def draw(self, rng: np.random.Generator, size: int) -> tuple[Floats, Floats, Floats]:
        """Points, the arguments of their sinh, and their log-densities."""
        d = len(self.centre)
        t = rng.standard_normal((d, size)) * np.sqrt(_DEGREES / rng.chisquare(_DEGREES, size))
        z = np.sinh(self.scale * t)
        constant = special.gammaln((_DEGREES + d) / 2) - special.gammaln(_DEGREES / 2)
        constant -= d * math.log(self.scale * math.sqrt(_DEGREES * math.pi))
        constant -= np.linalg.slogdet(self.factor)[1]
        logs = constant - (_DEGREES + d) / 2 * np.log1p((t * t).sum(axis=0) / _DEGREES)
        points = self.centre[:, None] + sum(self.factor[:, k, None] * z[k] for k in range(d))
        return points, self.scale * t, logs - np.log((1 + z * z).prod(axis=0)) / 2

    def fitted(self, arguments: Floats, weights: Floats, farthest: float) -> "_Proposal":
        """One under which these weighted draws' arguments would have the mean 0 and _SPREAD."""
        far = np.sqrt((arguments**2).mean(axis=0)) / (farthest * _SPREAD)
        arguments = arguments / np.maximum(far, 1)
        mean = arguments @ weights
        centred = (arguments - mean[:, None]) * np.cosh(mean)[:, None]
        values, vectors = np.linalg.eigh((centred * weights) @ centred.T / _SPREAD**2)
        # The symmetric root leaves the axes where they are, and so along the tails of the entries.
        root = vectors * np.sqrt(np.maximum(values, _EFFECTIVE_SHARE**2)) @ vectors.T
        return _Proposal(self.centre + self.factor @ np.sinh(mean), self.factor @ root)


class _Rejection(ArraySampler):
    def __init__(
        self, log_density: LogDensity, support: ArrayDomain, hints: Floats, draws: Floats | None
    ) -> None:
        self._log_density, self._support = log_density, support
        rng = np.random.default_rng(0)
        first = self._first_proposal(rng, hints)
        adapted = [self._adapted(rng, first, farthest) for farthest in _FARTHEST]
        proposals = [replace(one, scale=scale) for one in adapted for scale in _PROPOSAL_SCALES]
        self._proposal = min(proposals, key=partial(self._cost, rng))
        ratios = np.exp(self._tried(rng, self._proposal, _PILOT)[2])
        self.mass, self._height = float(ratios.mean()), _MARGIN * float(ratios.max())
        self.error = min(_NOISE * float(ratios.std()) / math.sqrt(_PILOT), 0.1)
        # A missed mode can only lower the mass, and the density's own draws would show it.
        covered = draws is None or self._covers(draws, rng)
        self.is_reliable = self.error < 0.1 and (covered or self.mass > 1)

    def _cost(self, rng: np.random.Generator, proposal: _Proposal) -> float:
        """The log of the proposals for each draw, and a penalty for mass that it has not seen."""
        logs = self._tried(rng, proposal, 2 * _POPULATION)[2]
        return float(np.fmin(logs.max() - _MISSED_MASS * special.logsumexp(logs), np.inf))

    def _covers(self, draws: Floats, rng: np.random.Generator) -> bool:
        """Whether the density's own draws lie where ours do, entry by entry."""
        if not 0 < self._height < _MOST_PROPOSALS * self.mass:
            return False
        ours = np.moveaxis(self._draw(rng, _POPULATION), 0, -1)
        below = (draws < np.quantile(ours, _LEVELS, axis=-1, keepdims=True)).mean(axis=-1)
        noise = np.sqrt(_LEVELS * (1 - _LEVELS) * (1 / _POPULATION + 1 / draws.shape[-1]))
        return bool((np.abs(below.T - _LEVELS) < _NOISE * noise).all())

    def _in_free_coordinates(self, points: Floats) -> tuple[Floats, Floats]:
        arrays, log_jacobian = self._support.from_free(points)
        logs = self._log_density(arrays) + log_jacobian
        return arrays, np.where(logs < np.inf, logs, -np.inf)  # Far out, floating point fails.

    def _tried(
        self, rng: np.random.Generator, proposal: _Proposal, size: int
    ) -> tuple[Floats, Floats, Floats]:
        """Proposed arrays, their arguments, and the log of density over proposal."""
        points, arguments, logs = proposal.draw(rng, size)
        arrays, target = self._in_free_coordinates(points)
        return arrays, arguments, np.where(np.isfinite(logs), target - logs, -np.inf)

    def _first_proposal(self, rng: np.random.Generator, hints: Floats) -> _Proposal:
        """At the likeliest of many points whose coordinates are hints, or their logarithms."""
        d = self._support.free_size
        options = np.concatenate([[0.0], hints, np.log(np.abs(hints))])
        points = rng.choice(options[np.isfinite(options)], (d, _POPULATION))
        points[:, 0] = 0
        return _Proposal(points[:, self._in_free_coordinates(points)[1].argmax()], np.eye(d))

    def _adapted(self, rng: np.random.Generator, proposal: _Proposal, farthest: float) -> _Proposal:
        settled = 0
        for _ in range(_MOST_STEPS):
            _, arguments, logs = self._tried(rng, proposal, _POPULATION)
            if np.count_nonzero(logs > -np.inf) <= len(arguments):
                continue
            weights, is_tempered = _tempered(logs)
            proposal = proposal.fitted(arguments, weights, farthest)
            settled = 0 if is_tempered else settled + 1
            if settled == _SETTLED_STEPS:
                break
        return proposal

    def _draw(self, rng: np.random.Generator, size: int) -> Floats:
        parts, count, height = list[Floats](), 0, self._height
        while count < size:
            if height > _MOST_PROPOSALS * self.mass:
                raise InputError(
                    "This density is too far from one round peak for a sampler to be derived from "
                    "it. Give the model `sample`."
                )
            wanted = min(_CHUNK, math.ceil(1.1 * (size - count) * height) + 16)
            with np.errstate(all="ignore"):
                arrays, _, logs = self._tried(rng, self._proposal, wanted)
            ratios = np.exp(logs)
            if ratios.max() > height:  # The envelope was too low, so the earlier draws are dropped.
                parts, count, height = [], 0, _MARGIN * float(ratios.max())
            parts.append(arrays[..., rng.random(wanted) * height < ratios])
            count += parts[-1].shape[-1]
        return np.moveaxis(np.concatenate(parts, axis=-1)[..., :size], -1, 0)


def _tempered(logs: Floats) -> tuple[Floats, bool]:
    """Weights in proportion to the highest power of exp(logs) at which enough of them count."""
    gaps = logs - logs.max()
    least = _EFFECTIVE_SHARE * np.count_nonzero(gaps > -np.inf)
    # No higher power than this leaves the weight of that rank above exp(-20).
    power = min(1.0, 20 / max(-float(np.sort(gaps)[-math.ceil(least)]), 20))
    while True:
        weights = np.exp(power * gaps)
        weights /= weights.sum()
        if 1 / (weights @ weights) >= least:
            return weights, power < 1
        power *= 0.7
