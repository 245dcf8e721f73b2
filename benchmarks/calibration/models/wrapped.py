"""Models made by `censored`, `regression` and `from_scipy`."""

import numpy as np
import pandas as pd
from scipy import stats

from mlesim import Model, censored, from_scipy, positive, regression

from ..records import ModelCase, thetas

#: Ten ages in each of two arms.
PATIENTS = pd.DataFrame(
    {"age": np.repeat(np.arange(30.0, 80, 5), 2), "treated": np.tile([0.0, 1.0], 10)}
)

log_logistic = Model(
    lambda x, alpha, beta: np.log(
        beta / alpha * (x / alpha) ** (beta - 1) / (1 + (x / alpha) ** beta) ** 2
    ),
    lambda rng, size, alpha, beta: alpha * np.exp(rng.logistic(0, 1 / beta, size)),
    {"alpha": positive, "beta": positive},
    positive,
    logsf=lambda x, alpha, beta: -np.log(1 + (x / alpha) ** beta),
)

MODELS = {
    "censored log-logistic": ModelCase(
        censored(log_logistic), thetas("alpha beta at", (1, 2, 2), (400, 1.4, 365), (0.05, 4, 0.06))
    ),
    "censored Weibull regression": ModelCase(
        regression(censored("weibull", at=60), "time + event ~ age + treated", PATIENTS),
        thetas(
            "Intercept age treated shape",
            (5, -0.03, 0.5, 1.5),
            (6, -0.04, 0.2, 0.8),
            (4.2, -0.01, -0.3, 3),
        ),
    ),
    "Tobit regression": ModelCase(
        regression(censored("normal", below=0), "left + right ~ age + treated", PATIENTS),
        thetas(
            "Intercept age treated sigma",
            (-2, 0.05, 0.5, 1),
            (1900, -30, 400, 1100),
            (0, 2e-4, -0.01, 0.02),
        ),
    ),
    "logistic regression": ModelCase(
        regression("bernoulli", "died ~ age + treated", PATIENTS),
        thetas("Intercept age treated", (-3, 0.05, -0.5), (-5.3, 0.11, 0), (-4, 0.03, 0.7)),
    ),
    "negative binomial regression": ModelCase(
        regression("negative_binomial", "visits ~ age + treated", PATIENTS),
        thetas(
            "Intercept age treated size",
            (0.5, 0.02, -0.3, 2),
            (-1, 0.015, 0.2, 0.8),
            (6, -0.01, 1, 5),
        ),
    ),
    "SciPy's generalized logistic": ModelCase(
        from_scipy(stats.genlogistic),
        thetas("c loc scale", (2, 0, 1), (0.4, 75, 6), (0.7, 0.003, 0.005)),
    ),
    "SciPy's Nakagami": ModelCase(
        from_scipy(stats.nakagami, loc=0), thetas("nu scale", (2, 1), (0.7, 3e-4), (5, 40))
    ),
}
