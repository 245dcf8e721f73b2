"""The moments of the score: Fisher information, the Cramér-Rao bound and the Cox-Snell bias."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import product

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.distributions.information.scores import (
    ScoreDistribution,
)
from mlesim.distributions.parameters import Parameterized

#: The n at which a JointModel is simulated when none is given.
_USUAL_N = 400
#: An entry of a null direction that is under this share of the largest is rounding error.
_UNINVOLVED = 1e-4


@dataclass(frozen=True)
class ScoreMoments:
    """For one observation, with respect to theta / units.

    A `choice` parameter has no score: it is not regular, and its entries are 0.
    """

    units: Floats
    mean: Floats
    information: Floats
    curvature: Floats
    #: E[U] = 0 with a finite, positive variance, and no steep end of the support moves.
    regular: Bools
    #: Whether these come from quadrature, and not from simulation.
    exact: bool
    #: The relative standard error of a simulated information.
    noise: float
    #: Of the influence I^-1 U; NaN where not regular. The kurtosis is the excess over 3.
    skewness: Floats
    kurtosis: Floats
    #: The pseudo-inverse of the information over the regular parameters, and 0 elsewhere.
    inverse: Floats
    #: The directions, as columns, in which the score is always 0. Theta may still be identified.
    null_directions: Floats


class HasScores(Parameterized, ABC):
    """What this package needs of a model. Each method has only continuous parameters to handle."""

    @abstractmethod
    def integrated_scores(self, theta: Floats, n: int | None) -> ScoreDistribution | None:
        """By quadrature, averaged over the rows of a sample of size n; None if that cannot be."""

    @abstractmethod
    def simulated_scores(self, theta: Floats, n: int) -> ScoreDistribution:
        """The score's distribution, from data that are drawn with a fixed seed."""


def score_distribution(
    model: HasScores, theta: Floats, n: int | None = None
) -> ScoreDistribution | None:
    """The distribution of the score of the continuous parameters, or None if there are none."""
    chosen = {name: t for name, t in model.named(theta).items() if model.params[name].discrete}
    if len(chosen) == len(theta):
        return None
    smooth = (
        model.remembered(("chosen", *chosen.values()), lambda: model.fix(**chosen).prepared())
        if chosen
        else model
    )
    at = theta[_continuous(model)]
    with np.errstate(all="ignore"):
        return model.remembered(
            ("scores", theta.tobytes(), n),
            lambda: smooth.integrated_scores(at, n) or smooth.simulated_scores(at, n or _USUAL_N),
        )


def score_moments(model: HasScores, theta: Floats, n: int | None = None) -> ScoreMoments:
    """`n` matters where observations are not alike: in a JointModel, and in a regression."""
    size, scores = len(theta), score_distribution(model, theta, n)
    units, mean, regular = np.ones(size), np.zeros(size), np.zeros(size, dtype=bool)
    information, curvature, inverse = np.zeros((3, size, size))
    skewness, kurtosis = np.full((2, size), np.nan)
    null_directions = np.zeros((size, 0))
    if scores is not None:
        live = _continuous(model)
        pairs = np.ix_(live, live)
        dual = _dual(scores)
        units[live] = _units(scores, dual)
        dual, basis = dual * units[live], scores.basis / units[live, None]
        mean[live], regular[live] = scores.mean @ dual, scores.regular
        information[pairs] = dual.T @ scores.information @ dual
        curvature[pairs] = dual.T @ scores.curvature @ dual
        own_inverse, null = scores.spectrum
        inverse[pairs] = basis @ own_inverse @ basis.T
        null_directions = np.zeros((size, null.shape[1]))
        null_directions[live] = basis @ null
        null_directions[np.abs(null_directions) < _UNINVOLVED * np.abs(null_directions).max(0)] = 0
        scoreless = np.eye(size)[:, live & (np.diag(information) == 0)]
        null_directions = np.hstack([null_directions, scoreless])
        with np.errstate(all="ignore"):
            skewness[regular], kurtosis[regular] = scores.shape(
                (basis @ own_inverse)[scores.regular]
            )
    exact = scores is None or scores.exact
    return ScoreMoments(
        units,
        mean,
        information,
        curvature,
        regular,
        exact,
        scores.noise if scores else 0.0,
        skewness,
        kurtosis,
        inverse,
        null_directions,
    )


def information_matrix(model: HasScores, theta: Floats) -> Floats:
    """E[U U'] for one observation: inf where it diverges, NaN for a `choice` parameter."""
    matrix, scores = np.full((len(theta), len(theta)), np.nan), score_distribution(model, theta)
    if scores is not None:
        dual, live = _dual(scores), _continuous(model)
        own = dual.T @ scores.information @ dual
        own[np.outer(~scores.finite, ~scores.finite)] = np.nan
        own[~scores.finite, ~scores.finite] = np.inf
        matrix[np.ix_(live, live)] = own
    return matrix


def cramer_rao(model: HasScores, theta: Floats, n: int) -> Floats:
    """The least standard deviation for each of `model.names`; NaN where there is no bound."""
    scores = score_distribution(model, theta, n)
    if scores is None:
        return np.full(len(model.names), np.nan)
    slopes, bounded = _slopes(model, theta, scores)
    variance = ((slopes @ scores.spectrum[0]) * slopes).sum(axis=1)
    return np.sqrt(np.where(bounded & (variance > 0), variance / n, np.nan))


def cox_snell(model: HasScores, theta: Floats, n: int) -> Floats:
    """The bias of order 1/n for each of `model.names`; NaN unless the model is smooth there.

    Bartlett's identity turns the third derivatives of the usual formula into second ones:
    n bias = -I^-1 E[U (U' I^-1 U + tr(I^-1 H))] / 2.
    """
    scores = score_distribution(model, theta, n)
    on_edge = 0 in model.edge_distances(theta).values()
    if (
        scores is None
        or on_edge
        or not (scores.regular.all() and scores.has_third_moment.all() and scores.smooth)
    ):
        return np.full(len(model.names), np.nan)
    inverse = scores.spectrum[0]
    slopes, bounded = _slopes(model, theta, scores)
    bias = -slopes @ inverse @ scores.bias_term(inverse) / 2
    if model.derived:
        bias[len(theta) :] += _second_order_terms(model, theta, scores)[len(theta) :] / 2
    return np.where(bounded, bias / n, np.nan)


def _continuous(model: HasScores) -> Bools:
    return np.array([not domain.discrete for domain in model.params.values()])


def _dual(scores: ScoreDistribution) -> Floats:
    """Its transpose takes a score in phi to one in theta."""
    return np.asarray(np.linalg.inv(scores.basis), dtype=float)


def _units(scores: ScoreDistribution, dual: Floats) -> Floats:
    size = np.abs(dual).max(axis=0)  # Divided out first, to keep extreme scales in range.
    variance = ((scores.information @ (dual / size)) * (dual / size)).sum(axis=0)
    units: Floats = np.where(scores.finite & (variance > 0), variance, 1.0) ** -0.5 / size
    return units


def _slopes(model: HasScores, theta: Floats, scores: ScoreDistribution) -> tuple[Floats, Bools]:
    """Each quantity's gradient in phi, and whether it rests on regular, identified directions."""
    live, units = _continuous(model), np.ones(len(theta))
    units[live] = _units(scores, _dual(scores))
    slopes = model.jacobian(theta[:, None], units[:, None])[:, :, 0]
    on_choice = (slopes[:, ~live] != 0).any(axis=1)
    slopes = slopes[:, live] @ (scores.basis / units[live, None])
    unbounded = np.hstack([slopes[:, ~scores.regular], slopes @ scores.spectrum[1]])
    size = np.abs(slopes).max(axis=1)
    return slopes, ~on_choice & (np.abs(unbounded).max(axis=1, initial=0) <= 1e-6 * size)


def _second_order_terms(model: HasScores, theta: Floats, scores: ScoreDistribution) -> Floats:
    """tr(I^-1 G) for each quantity's Hessian G: its second derivatives along a root of I^-1."""
    live = _continuous(model)
    values, vectors = np.linalg.eigh(scores.spectrum[0])
    axes = np.zeros((len(theta), len(values)))
    axes[live] = scores.basis @ vectors * np.sqrt(np.maximum(values, 0))
    room = np.array([*model.edge_distances(theta).values()])[: len(theta)]
    with np.errstate(all="ignore"):
        steps = 1 / (64 * np.maximum(np.abs(axes[live] / room[live, None]).max(axis=0), 1))
    centre = model.quantities(theta[:, None])
    terms = np.zeros(len(centre))
    for (multiple, weight), side in product(((1, 4 / 3), (2, -1 / 12)), (1, -1)):
        moved = model.quantities(theta[:, None] + side * multiple * steps * axes)
        terms += weight * ((moved - centre) / steps**2).sum(axis=1)
    return terms
