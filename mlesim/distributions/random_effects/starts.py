"""Start values for the covariance of the random effects."""

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.distributions.likelihood import Likelihood

#: Added to a matrix with a unit diagonal, since a small sample may say nothing of some effect.
_RIDGE = 1e-9
#: With few groups, or a few that outweigh the rest, the likelihood can have one peak at or near a
#: variance of 0 and another further out. It takes fewer than this many groups' worth.
_FEW_GROUPS = 20
#: Where the slopes within and between groups conflict, the further peak has sds large enough to
#: explain the difference away: up to this many times the first guess.
_FAR_LARGER = 30.0
#: Two Newton steps take the first guess from 20% off to under 1%. They are not checked, so none
#: is longer than half a unit, and none is taken where the likelihood is not concave.
_STEPS, _LONGEST_STEP = 2, 0.5


def improved(likelihood: Likelihood, theta: Floats, lengths: Floats) -> Floats:
    """`theta` after a few cautious Newton steps."""
    domains, identity = likelihood.domains, np.eye(len(theta))
    lengths = np.where([[domain.bounded] for domain in domains], 1, lengths)
    for _ in range(_STEPS):
        units = lengths * [domain.unit(x) for domain, x in zip(domains, theta, strict=True)]
        _, score, hessian = likelihood.derivatives(theta, units)
        usable = np.asarray(np.isfinite(score).all(axis=0) & np.isfinite(hessian).all(axis=(0, 1)))
        sizes, axes = np.linalg.eigh(np.where(usable[:, None, None], -hessian.T, identity))
        along = (np.ascontiguousarray(score.T)[:, None] @ axes)[:, 0] / sizes
        step = (axes @ along[..., None])[..., 0].T
        step = step / np.maximum(np.abs(step).max(axis=0) / _LONGEST_STEP, 1) * lengths
        moved = [domain.move(x, move) for domain, x, move in zip(domains, theta, step, strict=True)]
        theta = np.where(usable & (sizes[:, 0] > 0), moved, theta)
    return theta


def largest_sds(score: Floats, information: Floats, conflicts: Bools, sds: Floats) -> Floats:
    """Sds, (q, B), beyond any peak; NaN where there can be only one. `sds` are the first guess.

    No peak lies far beyond the spread of the effects that the groups would estimate singly.
    """
    own = np.abs(np.array([information[a, a] for a in range(len(information))]))
    shares = own / own.sum(axis=-1, keepdims=True)
    # For a slope, its covariate's scatter alone makes groups unequal, so the evenest effect counts.
    has_few = (shares**2).sum(axis=-1).min(axis=0) > 1 / _FEW_GROUPS
    spread = np.sqrt(np.where(own > 0, (score / own) ** 2, 0).mean(axis=-1))
    sizes = np.clip(spread, 2 * sds, _FAR_LARGER * sds)
    return np.where(conflicts, _FAR_LARGER * sds, np.where(has_few, sizes, np.nan))


def moment_estimate(score: Floats, information: Floats) -> Floats:
    """The covariance C, (B, q, q), from each group's score S and information H in its effects.

    To first order E[S S'] = H + H C H, which is summed over the groups. Each variance is then kept
    a standard error above 0, where the search in its logarithm would be slow.
    """
    size, count, n = score.shape
    scale = np.sqrt(
        np.abs(np.diagonal(information).transpose(2, 0, 1)).mean(axis=-1, keepdims=True)
    )
    usable = np.isfinite(scale + score.sum(axis=-1, keepdims=True)).all(axis=0) & (scale > 0)
    scale = np.where(usable, scale, 1)
    s = np.where(usable, score / scale, 0)
    h = np.where(usable & usable[:, None], information / scale / scale[:, None], 0)

    def mean(values: Floats) -> Floats:
        return np.ascontiguousarray(np.moveaxis(np.ascontiguousarray(values).mean(axis=-1), -1, 0))

    squares = mean(h[:, None, :, None] * h[None, :, None, :]).reshape(count, size**2, size**2)
    excess = mean(s * s[:, None] - h).reshape(count, size**2, 1)
    found = np.linalg.solve(squares + _RIDGE * np.eye(size**2), excess).reshape(count, size, size)
    # Where the mean information is the identity, an estimate of 0 has an error of root(2 / n).
    sizes, axes = np.linalg.eigh(mean(h))
    roots = np.sqrt(np.abs(sizes) + _RIDGE)[:, None]
    whitened = (axes * roots).swapaxes(1, 2) @ found @ (axes * roots)
    variances, turns = np.linalg.eigh(whitened)
    back = (axes / roots) @ turns * scale.swapaxes(0, 1) ** -1.0
    covariance: Floats = back * np.maximum(variances, (2 / n) ** 0.5)[:, None] @ back.swapaxes(1, 2)
    return covariance
