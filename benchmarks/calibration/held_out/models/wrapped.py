"""Models made by `censored`, `regression` and `from_scipy`."""

import numpy as np
import pandas as pd
from scipy import stats

from mlesim import Model, censored, from_scipy, positive, regression

from ...models.positive import all_positive
from ...records import ModelCase, thetas

#: Four incomes, in thousands, for each of five sizes of household.
HOUSEHOLDS = pd.DataFrame(
    {"income": np.repeat([25.0, 45, 65, 90], 5), "persons": np.tile([1.0, 2, 3, 4, 6], 4)}
)

gompertz = Model(
    lambda x, a, b: np.log(a) + b * x - a / b * (np.exp(b * x) - 1),
    lambda rng, size, a, b: np.log1p(rng.exponential(b / a, size)) / b,
    all_positive("a b"),
    positive,
    logsf=lambda x, a, b: -a / b * (np.exp(b * x) - 1),
)

MODELS = {
    "censored Gompertz": ModelCase(
        censored(gompertz), thetas("a b at", (0.1, 1, 2.5), (4e-5, 0.095, 85), (2e-4, 0.006, 540))
    ),
    "beta regression": ModelCase(
        regression("beta", "food_share ~ income + persons", HOUSEHOLDS),
        thetas(
            "Intercept income persons precision",
            (-0.62, -0.012, 0.12, 35),
            (0.5, 0.01, -0.2, 6),
            (-3, -0.005, 0.1, 200),
        ),
    ),
    "SciPy's log-gamma": ModelCase(
        from_scipy(stats.loggamma),
        thetas("c loc scale", (1.5, 0, 1), (0.5, 6.2, 0.15), (2, 480, 35)),
    ),
}
