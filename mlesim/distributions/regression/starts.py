"""Start values for a regression: least squares on the link's scale, then the family's own start."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.links import LOG_PROBABILITIES, PREDICTOR, Link
from mlesim.distributions.model import Model
from mlesim.distributions.regression.linear import LinearPredictor
from mlesim.distributions.samples import ColumnSamples

#: Added to the diagonal of the normal equations, relative to it, since a few of the rows may leave
#: a coefficient undetermined. The fitter will say so.
_RIDGE = 1e-13
#: A probability starts no nearer an edge than 5%, since its likelihood is flat further out.
_MOST_LOGIT = 3.0


class LeastSquares:
    """Fits a linear predictor to each row of a batch, one row at a time."""

    def __init__(self, predictor: LinearPredictor, weights: Floats | None = None) -> None:
        rotation, upper = np.linalg.qr(predictor.triangle)
        basis = self._basis = predictor.basis
        self.offset = predictor.offset
        self._weighted = (basis if weights is None else basis * weights).transpose(0, 2, 1)
        gram = rotation.T @ (basis @ self._weighted) @ rotation
        inverse = np.linalg.inv(gram + _RIDGE * np.eye(len(upper)) * np.maximum(gram, 1))
        self._to_basis = rotation @ inverse @ rotation.T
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
    y, link, offset = plain.values, links[0], fits[0].offset
    known: Mapping[str, Any] = {**family.fixed, **plain.columns}
    effect = np.zeros(y.shape)
    if link.response is not None and link.working is None:
        z = link.response.to(y)
        z = np.where(np.isfinite(z), z, np.where(np.isfinite(z), z, 0).mean(axis=1, keepdims=True))
        fitted = fits[0].fitted(z)
        level = fitted.mean(axis=1)
        effect = fitted - level[:, None]
        # With the covariates' effect taken out, the rows are one sample of the family.
        alike = {family.response: link.response.back(z - effect)}
        pooled = _pooled(family, link, replace(plain, columns=plain.columns | alike))
        target = effect + _level(pooled[PREDICTOR], level)
    else:
        pooled = _pooled(family, link, plain)
        if link.working is None:
            target = effect + _level(pooled[PREDICTOR], 0) + offset.mean(axis=1, keepdims=True)
        else:
            target = link.working(y, known)
    targets = [target]
    for further in links[1:]:
        level = _level(further.predictor(pooled)[PREDICTOR], 0)
        if further.name in LOG_PROBABILITIES:
            level = np.clip(level, -_MOST_LOGIT, _MOST_LOGIT)
        # The locations of a mixture's components start out parallel.
        is_parallel = further.response is not None and further.name == link.name
        targets.append(level + is_parallel * effect)
    pairs = zip(fits, targets, strict=True)
    return np.vstack([fit.coefficients(target) for fit, target in pairs]), pooled


def _level(pooled: Floats, otherwise: Floats | float) -> Floats:
    return np.where(np.isfinite(pooled), pooled, otherwise).reshape(-1, 1)


def _pooled(family: Model, link: Link, samples: ColumnSamples) -> dict[str, Floats]:
    values = family.named_guess(samples)
    numbers = {name: float(np.asarray(value).mean()) for name, value in family.fixed.items()}
    return values | dict(link.predictor(numbers | values))


def residual_spread(y: Floats, fit: LeastSquares) -> Floats:
    """A sizeable change of a predictor that is in the response's own units."""
    spread = np.median(np.abs(y - fit.fitted(y)), axis=1)
    size = np.abs(y).max(axis=1)
    return np.where(spread > 1e-13 * size, spread, np.where(size > 0, size, 1.0))
