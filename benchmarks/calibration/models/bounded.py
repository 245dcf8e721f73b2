"""Data on an interval or a circle."""

import numpy as np
from scipy.special import ndtr

from mlesim import Model, circle, interval, positive, unit

from ..records import ModelCase, thetas
from .real_line import normal_pdf

triangular = Model(
    lambda x, mode: np.log(np.where(x < mode, 2 * x / mode, 2 * (1 - x) / (1 - mode))),
    lambda rng, size, mode: rng.triangular(0, mode, 1, size),
    {"mode": unit},
    unit,
)

kumaraswamy = Model(
    lambda x, a, b: np.log(a * b) + (a - 1) * np.log(x) + (b - 1) * np.log(1 - x**a),
    lambda rng, size, a, b: (1 - (1 - rng.random(size)) ** (1 / b)) ** (1 / a),
    {"a": positive, "b": positive},
    unit,
)

#: The window of masses, in GeV.
LOW, HIGH = 100, 160


def peak_logpdf(x, share, mass, width, slope):
    signal = normal_pdf(x, mass, width) / (ndtr((HIGH - mass) / width) - ndtr((LOW - mass) / width))
    background = slope * np.exp(-slope * x) / (np.exp(-slope * LOW) - np.exp(-slope * HIGH))
    return np.log(share * signal + (1 - share) * background)


signal_on_background = Model(
    peak_logpdf,
    params={"share": unit, "mass": interval(LOW, HIGH), "width": positive, "slope": positive},
    support=interval(LOW, HIGH),
)

wrapped_cauchy = Model(
    lambda x, mu, rho: np.log((1 - rho**2) / (2 * np.pi * (1 + rho**2 - 2 * rho * np.cos(x - mu)))),
    params={"mu": circle, "rho": unit},
    support=circle,
)

MODELS = {
    "triangular": ModelCase(triangular, thetas("mode", (0.3,), (0.5,), (0.8,))),
    "Kumaraswamy": ModelCase(kumaraswamy, thetas("a b", (2, 5), (0.5, 0.5), (6, 1.2))),
    "signal on a background": ModelCase(
        signal_on_background,
        thetas(
            "share mass width slope",
            (0.2, 125, 2, 0.03),
            (0.08, 125, 1.5, 0.025),
            (0.5, 140, 4, 0.05),
        ),
    ),
    "wrapped Cauchy": ModelCase(wrapped_cauchy, thetas("mu rho", (1, 0.5), (3, 0.85), (-2, 0.3))),
}
