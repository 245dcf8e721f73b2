"""Start values for a regression: least squares on the link's scale, then the family's own start."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.links import PREDICTOR, Link
from mlesim.distributions.model import Model
from mlesim.distributions.samples import ColumnSamples


class LeastSquares:
    """Fits `(triangle @ coefficients) @ basis` to each row of a batch, one row at a time."""

    def __init__(self, basis: Floats, triangle: Floats, weights: Floats | None = None) -> None:
        self._basis, (rotation, upper) = basis, np.linalg.qr(triangle)
        self._weighted = basis if weights is None else basis * weights
        # A few of the rows may leave a coefficient undetermined; the fitter will say so.
        gram = np.linalg.pinv(rotation.T @ (self._weighted @ basis.T) @ rotation, hermitian=True)
        self._to_basis = rotation @ gram @ rotation.T
        self._to_coefficients = rotation @ np.linalg.inv(upper).T

    def __call__(self, targets: Floats) -> tuple[Floats, Floats]:
        """The coefficients, (p, B), and the fitted values, (B, n)."""
        along = (np.ascontiguousarray(targets)[:, None] @ self._weighted.T) @ self._to_basis
        return (along @ self._to_coefficients)[:, 0].T, (along @ self._basis)[:, 0]


def first_guess(
    family: Model, link: Link, plain: ColumnSamples, offset: Floats, fit: LeastSquares
) -> tuple[Floats, dict[str, Floats]]:
    """The coefficients, and the other parameters where the family has a start for them."""
    y = plain.values
    known: Mapping[str, Any] = {**family.fixed, **plain.columns}
    if link.working is not None:
        return fit(link.working(y, known) - offset)[0], _pooled(family, link, plain)
    if link.response is None:
        pooled = _pooled(family, link, plain)
        level = np.nan_to_num(pooled[PREDICTOR], posinf=0, neginf=0) + 0 * y[:, 0]
        return fit(level[:, None] + (offset.mean() - offset))[0], pooled
    z = link.response.to(y)
    z = np.where(np.isfinite(z), z, np.where(np.isfinite(z), z, 0).mean(axis=1, keepdims=True))
    fitted = fit(z - offset)[1]
    level = (fitted + offset).mean(axis=1)
    # With the covariates' effect taken out, the rows are one sample of the family.
    alike = link.response.back(z - fitted - offset + level[:, None])
    pooled = _pooled(family, link, replace(plain, columns=plain.columns | {family.response: alike}))
    shift = np.nan_to_num(pooled[PREDICTOR] - level, posinf=0, neginf=0)
    return fit(fitted + shift[:, None])[0], pooled


def _pooled(family: Model, link: Link, samples: ColumnSamples) -> dict[str, Floats]:
    values = family.named_guess(samples)
    numbers = {name: float(np.asarray(value).mean()) for name, value in family.fixed.items()}
    return values | dict(link.predictor(numbers | values))


def residual_spread(y: Floats, offset: Floats, fit: LeastSquares) -> Floats:
    """A sizeable change of a predictor that is in the response's own units."""
    spread = np.median(np.abs(y - offset - fit(y - offset)[1]), axis=1)
    size = np.abs(y).max(axis=1)
    return np.where(spread > 1e-13 * size, spread, np.where(size > 0, size, 1.0))
