"""Location and scale, with skewness, heavy tails or two components."""

import numpy as np
from scipy.special import erf, erfc, gamma, gammaln

from mlesim import Model, interval, positive, real

from ..records import ModelCase, thetas


def normal_pdf(x, mu=0, sigma=1):
    return np.exp(-((x - mu) ** 2) / (2 * sigma**2)) / (sigma * np.sqrt(2 * np.pi))


def draw_mixture(rng, size, w, mu1, sigma1, mu2, sigma2):
    first = rng.random(size) < w
    return np.where(first, rng.normal(mu1, sigma1, size), rng.normal(mu2, sigma2, size))


normal_mixture = Model(
    lambda x, w, mu1, sigma1, mu2, sigma2: np.log(
        w * normal_pdf(x, mu1, sigma1) + (1 - w) * normal_pdf(x, mu2, sigma2)
    ),
    draw_mixture,
    {"w": interval(0, 0.5), "mu1": real, "sigma1": positive, "mu2": real, "sigma2": positive},
)

ex_gaussian = Model(
    lambda x, mu, sigma, tau: (
        -np.log(2 * tau)
        + (mu - x) / tau
        + sigma**2 / (2 * tau**2)
        + np.log(erfc((mu + sigma**2 / tau - x) / (np.sqrt(2) * sigma)))
    ),
    lambda rng, size, mu, sigma, tau: rng.normal(mu, sigma, size) + rng.exponential(tau, size),
    {"mu": real, "sigma": positive, "tau": positive},
)


def draw_skew_normal(rng, size, xi, omega, alpha):
    u, v = rng.standard_normal(size), rng.standard_normal(size)
    return xi + omega * (alpha * np.abs(u) + v) / np.sqrt(1 + alpha**2)


skew_normal = Model(
    lambda x, xi, omega, alpha: np.log(
        normal_pdf(x, xi, omega) * (1 + erf(alpha * (x - xi) / (omega * np.sqrt(2))))
    ),
    draw_skew_normal,
    {"xi": real, "omega": positive, "alpha": real},
)

asymmetric_laplace = Model(
    lambda x, m, rate, kappa: (
        np.log(rate / (kappa + 1 / kappa))
        - np.where(x >= m, rate * kappa * (x - m), rate / kappa * (m - x))
    ),
    lambda rng, size, m, rate, kappa: (
        m + (rng.exponential(1 / kappa, size) - rng.exponential(kappa, size)) / rate
    ),
    {"m": real, "rate": positive, "kappa": positive},
)

student_t = Model(
    lambda x, nu, mu, sigma: (
        gammaln((nu + 1) / 2)
        - gammaln(nu / 2)
        - np.log(sigma * np.sqrt(nu * np.pi))
        - (nu + 1) / 2 * np.log(1 + ((x - mu) / sigma) ** 2 / nu)
    ),
    lambda rng, size, nu, mu, sigma: mu + sigma * rng.standard_t(nu, size),
    {"nu": positive, "mu": real, "sigma": positive},
)


def johnson_su_logpdf(x, gamma, delta, xi, lam):
    z = (x - xi) / lam
    return np.log(delta / (lam * np.sqrt(1 + z**2)) * normal_pdf(gamma + delta * np.arcsinh(z)))


johnson_su = Model(
    johnson_su_logpdf,
    lambda rng, size, gamma, delta, xi, lam: (
        xi + lam * np.sinh((rng.standard_normal(size) - gamma) / delta)
    ),
    {"gamma": real, "delta": positive, "xi": real, "lam": positive},
)

exponential_power = Model(
    lambda x, mu, alpha, beta: (
        np.log(beta / (2 * alpha * gamma(1 / beta))) - (np.abs(x - mu) / alpha) ** beta
    ),
    params={"mu": real, "alpha": positive, "beta": positive},
)

split_normal = Model(
    lambda x, mode, left, right: (
        np.log(np.sqrt(2 / np.pi) / (left + right))
        - (x - mode) ** 2 / (2 * np.where(x < mode, left, right) ** 2)
    ),
    params={"mode": real, "left": positive, "right": positive},
)


def sinh_arcsinh_logpdf(x, mu, sigma, epsilon, delta):
    z = (x - mu) / sigma
    w = delta * np.arcsinh(z) - epsilon
    return (
        np.log(delta * np.cosh(w) / (sigma * np.sqrt(2 * np.pi * (1 + z**2)))) - np.sinh(w) ** 2 / 2
    )


sinh_arcsinh = Model(
    sinh_arcsinh_logpdf,
    lambda rng, size, mu, sigma, epsilon, delta: (
        mu + sigma * np.sinh((np.arcsinh(rng.standard_normal(size)) + epsilon) / delta)
    ),
    {"mu": real, "sigma": positive, "epsilon": real, "delta": positive},
)


def gev_logpdf(x, mu, sigma, xi):
    t = 1 + xi * (x - mu) / sigma
    return np.where(t > 0, -np.log(sigma) - (1 + 1 / xi) * np.log(t) - t ** (-1 / xi), -np.inf)


gev = Model(
    gev_logpdf,
    lambda rng, size, mu, sigma, xi: mu + sigma * (rng.exponential(1, size) ** -xi - 1) / xi,
    {"mu": real, "sigma": positive, "xi": real},
)

MODELS = {
    "two-normal mixture": ModelCase(
        normal_mixture,
        thetas(
            "w mu1 sigma1 mu2 sigma2",
            (0.3, 0, 1, 4, 1.5),
            (0.36, 54.6, 5.9, 80.1, 5.9),
            (0.2, -0.002, 0.03, 0.001, 0.008),
        ),
    ),
    "ex-Gaussian": ModelCase(
        ex_gaussian, thetas("mu sigma tau", (0, 1, 2), (450, 50, 150), (0.4, 0.06, 0.08))
    ),
    # The information is singular at alpha = 0, and nowhere else.
    "skew-normal": ModelCase(
        skew_normal, thetas("xi omega alpha", (0, 1, 3), (20, 4.2, 2.3), (3900, 800, -4))
    ),
    "asymmetric Laplace": ModelCase(
        asymmetric_laplace, thetas("m rate kappa", (0, 1, 2), (0.001, 150, 1.1), (300, 0.02, 0.6))
    ),
    "Student t": ModelCase(
        student_t, thetas("nu mu sigma", (4, 0, 1), (3, 5e-4, 0.008), (7, 850, 70))
    ),
    "Johnson SU": ModelCase(
        johnson_su,
        thetas("gamma delta xi lam", (-1, 1.5, 0, 1), (0.2, 1.2, 0.002, 0.012), (-0.6, 1, 120, 25)),
    ),
    "exponential power": ModelCase(
        exponential_power, thetas("mu alpha beta", (0, 1, 1.5), (0.001, 0.01, 1.2), (100, 20, 3))
    ),
    "split normal": ModelCase(
        split_normal, thetas("mode left right", (0, 1, 2), (0.02, 0.006, 0.009), (1500, 300, 100))
    ),
    "sinh-arcsinh": ModelCase(
        sinh_arcsinh,
        thetas(
            "mu sigma epsilon delta", (0, 1, 0.5, 0.7), (22, 2, 0.3, 0.8), (0.1, 0.01, -0.4, 0.5)
        ),
    ),
    # The usual limits hold for xi over -1/2.
    "generalized extreme value": ModelCase(
        gev, thetas("mu sigma xi", (0, 1, 0.2), (3.87, 0.2, -0.05), (1400, 600, 0.1))
    ),
}
