"""Random thetas for the built-in families whose support is fixed or moves harmlessly."""

import numpy as np

from mlesim.distributions import FAMILIES

REGULAR_FAMILIES = [name for name in FAMILIES if name not in ("uniform", "pareto")]
#: This share of the thetas is drawn near a degenerate corner, where verdicts may stay open.
CORNER_SHARE = 0.1


def random_theta(family: str, rng: np.random.Generator, corner: bool) -> dict[str, float]:
    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def shape(ordinary: tuple[float, float], *corners: tuple[float, float]) -> float:
        return between(*(corners[rng.integers(len(corners))] if corner else ordinary))

    scale = between(1e-6, 1e6)
    loc = scale * rng.choice([-1, 1]) * between(0.1, 1e4)
    p, tail = shape((0.05, 0.5), (1e-5, 0.05)), shape((0.85, 1.6), (0.55, 0.85), (1.6, 4)) - 1
    gamma_like = shape((0.3, 50), (0.02, 0.3), (50, 1e6))
    return {
        "bernoulli": {"p": p},
        "binomial": {"p": 1 - p, "trials": round(between(2, 1000))},
        "poisson": {"rate": shape((0.1, 1e8), (1e-4, 0.1))},
        "geometric": {"p": shape((1e-6, 0.8), (0.8, 0.999))},
        "negative_binomial": {
            "mean": between(2, 1e4),
            "size": shape((0.3, 4), (0.02, 0.3), (4, 100)),
        },
        "exponential": {"rate": scale},
        "normal": {"mu": loc, "sigma": scale},
        "lognormal": {"mu": np.log(scale), "sigma": shape((0.01, 3), (3, 20))},
        "gamma": {"shape": gamma_like, "scale": scale},
        "weibull": {"shape": gamma_like**0.75, "scale": scale},
        "beta": {"a": gamma_like, "b": between(0.3, 50)},
        **{
            name: {"loc": loc, "scale": scale}
            for name in ("cauchy", "logistic", "laplace", "gumbel")
        },
        "student_t": {"df": shape((1, 6), (0.3, 1), (6, 100)), "loc": loc, "scale": scale},
        "gev": {"loc": loc, "scale": scale, "shape": tail},
        "generalized_pareto": {"scale": scale, "shape": tail},
        "von_mises": {
            "mu": rng.uniform(-np.pi, np.pi),
            "kappa": shape((0.5, 100), (0.01, 0.5), (100, 1e6)),
        },
    }[family]
