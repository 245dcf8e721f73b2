"""Percentile intervals from the parametric bootstrap."""

from collections.abc import Callable

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions import Distribution, Samples
from mlesim.inference.estimation import Estimation
from mlesim.inference.fits import Fits

#: With fewer, the 2.5% point would lie beyond the least of them.
FEWEST_RESAMPLES = 20
#: Resamples are drawn and fitted in blocks of about this many observations: 2 MB for a column.
_BLOCK_OBSERVATIONS = 1 << 18


def percentile_limits(model: Distribution, centre: Floats, draws: Floats, level: float) -> Floats:
    """The limits, (2, q), from the estimates `centre`, (q,), and those of the resamples, (q, R)."""
    limits = np.empty((2, len(centre)))
    for j, name in enumerate(model.names):
        domain = model.domain(name)
        own = centre[j] + domain.difference(draws[j], centre[j]) if domain.circular else draws[j]
        # A failed fit could have fallen on either side, so it widens both.
        low, high = (np.where(np.isnan(own), end, own) for end in (domain.low, domain.high))
        limits[0, j] = np.quantile(low, (1 - level) / 2, method="lower")
        limits[1, j] = np.quantile(high, (1 + level) / 2, method="higher")
    return limits


def bootstrap_intervals(
    fits: Fits,
    samples: Samples,
    estimation: Estimation,
    level: float,
    resamples: int,
    generator_for: Callable[[int], np.random.Generator],
) -> Floats:
    """The limits, (2, q, B). Each sample's resamples come from its own generator."""
    limits = np.full((2, *fits.estimate.shape), np.nan)
    block = max(1, _BLOCK_OBSERVATIONS // samples.n)
    for row in np.flatnonzero(fits.success).tolist():
        source = fits.model.given(samples.take(slice(row, row + 1)))
        source = source.fix().prepared()  # A copy, whose memory of this theta is freed again.
        rng, draws = generator_for(row), []
        for first in range(0, resamples, block):
            drawn = source.draw(rng, fits.theta[:, row], min(block, resamples - first), samples.n)
            draws.append(estimation.estimates(fits.model, drawn).estimate)
        limits[..., row] = percentile_limits(source, fits.estimate[:, row], np.hstack(draws), level)
    return limits
