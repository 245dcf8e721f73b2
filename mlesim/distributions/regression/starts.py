"""Start values for a regression: least squares on the link's scale, then the family's own start."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.links import LOG_PROBABILITIES, PREDICTOR, Link
from mlesim.distributions.model import Model
from mlesim.distributions.regression.linear import LinearPredictor
from mlesim.distributions.samples import ColumnSamples

#: A probability starts no nearer an edge than 5%, since its likelihood is flat further out.
_MOST_LOGIT = 3.0


class LeastSquares:
    """Fits a linear predictor to each row of a batch, one row at a time."""

    def __init__(self, predictor: LinearPredictor, weights: Floats | None = None) -> None:
        rotation, upper = predictor.rotation
        basis = self._basis = predictor.basis
        self.offset = predictor.offset
        self._weighted = (basis if weights is None else basis * weights).transpose(0, 2, 1)
        gram = predictor.gram if weights is None else rotation.T @ basis @ self._weighted @ rotation
        if (null := predictor.null_space) is not None:  # Nothing is fitted in those directions.
            gram = gram + basis.shape[2] * rotation.T @ null @ rotation
        self._to_basis = rotation @ np.linalg.inv(gram) @ rotation.T
        self._to_coefficients = rotation @ np.linalg.inv(upper).T

    def _along(self, targets: Floats) -> Floats:
        return (np.ascontiguousarray(targets)[:, None] @ self._weighted) @ self._to_basis

    def coefficients(self, targets: Floats) -> Floats:
        """Those, (p, B), that bring the predictor nearest to `targets`, (B, n)."""
        return (self._along(targets - self.offset) @ self._to_coefficients)[:, 0].T

    def fitted(self, targets: Floats) -> Floats:
        """The predictor at those coefficients."""
        return (self._along(targets - self.offset) @ self._basis)[:, 0] + self.offset


def first_guess(
    family: Model, links: Sequence[Link], plain: ColumnSamples, fits: Sequence[LeastSquares]
) -> tuple[Floats, dict[str, Floats]]:
    """The coefficients, and the other parameters where the family has a start for them."""
    main, columns, names = links[0], dict(plain.columns), list(plain.columns)
    # By entry of the response: the scale on which it follows a predictor, and that predictor.
    effects: dict[int, tuple[str, Floats]] = {}
    for link, fit in zip(links, fits, strict=True):
        if link.response is not None and link.entry not in effects and main.working is None:
            z = link.response.to(columns[names[link.entry]])
            finite = np.where(np.isfinite(z), z, 0)
            z = np.where(np.isfinite(z), z, finite.mean(axis=1, keepdims=True))
            effects[link.entry] = link.name, (fitted := fit.fitted(z))
            # With the covariates' effect taken out, the rows are one sample of the family.
            columns[names[link.entry]] = link.response.back(z - fitted + _mean(fitted))
    pooled = _pooled(family, main, replace(plain, columns=columns))

    def target(link: Link, fit: LeastSquares) -> Floats:
        if link.working is not None:
            return np.asarray(link.working(plain.values, {**family.fixed, **plain.columns}))
        level = (pooled if link is main else link.predictor(pooled))[PREDICTOR]
        scale, fitted = effects.get(link.entry, ("", fit.offset))
        if link.response is not None and scale == link.name:  # Components start out parallel.
            return fitted - _mean(fitted) + _finite(level, _mean(fitted))
        if link is not main and link.name in LOG_PROBABILITIES:
            level = np.clip(level, -_MOST_LOGIT, _MOST_LOGIT)
        return np.broadcast_to(_finite(level, 0) + _mean(fit.offset), plain.values.shape)

    pairs = zip(links, fits, strict=True)
    return np.vstack([fit.coefficients(target(link, fit)) for link, fit in pairs]), pooled


def _mean(values: Floats) -> Floats:
    return np.asarray(values.mean(axis=1, keepdims=True))


def _finite(level: Floats, otherwise: Floats | float) -> Floats:
    level = np.reshape(level, (-1, 1))
    return np.where(np.isfinite(level), level, otherwise)


def _pooled(family: Model, link: Link, samples: ColumnSamples) -> dict[str, Floats]:
    values = family.named_guess(samples)
    numbers = {name: float(np.asarray(value).mean()) for name, value in family.fixed.items()}
    return values | dict(link.predictor(numbers | values))


def residual_spread(y: Floats, fit: LeastSquares) -> Floats:
    """A sizeable change of a predictor that is in the response's own units."""
    spread = np.median(np.abs(y - fit.fitted(y)), axis=1)
    size = np.abs(y).max(axis=1)
    return np.where(spread > 1e-13 * size, spread, np.where(size > 0, size, 1.0))
