"""Somebody's gamma fitter, with a switch for each of several bugs."""

import numpy as np
from scipy import special

import mlesim

#: Each bug, with a property that it breaks.
BUGS = {
    "clipped_shape": "maximum",
    "epsilon_in_a_denominator": "maximum",
    "absolute_stopping_tolerance": "maximum",
    "rounded_result": "maximum",
    "refuses_large_values": "maximum",
    "error_without_its_unit": "coverage",
    "rate_for_scale": "maximum",
    "two_percent_high": "maximum",
    "drops_a_twentieth": "maximum",
    "method_of_moments": "maximum",
    "errors_too_small": "coverage",
}


def fit(x, bug=None):

    if bug == "refuses_large_values" and x.max() > 1e5:
        raise OverflowError("value too large")
    if bug == "drops_a_twentieth":
        x = x[: len(x) - len(x) // 20]
    mean = x.mean()
    gap = np.mean(x / mean - 1 - np.log(x / mean))
    shape = mean**2 / x.var() if bug == "method_of_moments" else _solved(gap, mean, bug)
    shape = min(shape, 50) if bug == "clipped_shape" else shape
    scale = mean / shape
    if bug == "epsilon_in_a_denominator":
        scale = 1 / (shape / (mean + 1e-7))
    excess = len(x) * (shape * special.zeta(2, shape) - 1)
    se = np.sqrt([shape / excess, special.zeta(2, shape) / excess])
    se[1] *= 1 if bug == "error_without_its_unit" else scale
    params = {
        "rounded_result": np.round([shape, scale], 6),
        "rate_for_scale": [shape, 1 / scale],
        "two_percent_high": [1.02 * shape, scale],
    }.get(bug, [shape, scale])
    return mlesim.Estimate(params, se=0.8 * se if bug == "errors_too_small" else se)


def _solved(gap, mean, bug):
    shape = 0.5 / gap
    for _ in range(50):
        slope = 1 / shape - special.zeta(2, shape)
        before, shape = shape, shape - (np.log(shape) - special.digamma(shape) - gap) / slope
        if bug == "absolute_stopping_tolerance" and abs(mean / shape - mean / before) < 1e-6:
            break
        if abs(shape / before - 1) < 1e-9:
            break
    return shape
