"""Two usual practices, each applied to one simulation at a fixed n.

Both look at the bias, the variance against the Cramér-Rao bound, the reported standard errors, the
coverage and the failed fits, of every parameter and derived quantity.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from mlesim import simulate

from .records import Theta

N, REPLICATES = 1000, 2000
#: The level of all the tests together, by Bonferroni's rule. They include a test of normality.
LEVEL = 0.01
RELATIVE_TOLERANCE = 0.1
#: Bradley's liberal criterion: a miss rate between half and one and a half times the nominal 5%.
COVERAGE_TOLERANCE = 0.025
FAILURE_TOLERANCE = 0.01
#: SciPy's test of normality wants this many.
FEWEST_ESTIMATES = 20


class Comparison(NamedTuple):
    p_value: float
    out_of_tolerance: bool


def baseline_alarms(model: Any, theta: Theta, estimator: Any, seed: int) -> dict[str, bool]:
    estimators = {"it": estimator or "mle"}
    study = simulate(
        model, theta, n=N, replicates=REPLICATES, estimators=estimators, seed=seed, workers=1
    )
    comparisons = []
    for row in study.theory().itertuples():
        own = study.estimates[study.estimates["parameter"] == row.parameter]
        comparisons += _compare(own, study.model.domain(row.parameter), row.true, row.cramer_rao_se)
    return {
        "tests": any(each.p_value < LEVEL / len(comparisons) for each in comparisons),
        "tolerance": any(each.out_of_tolerance for each in comparisons),
    }


def _compare(rows: pd.DataFrame, domain: Any, true: float, bound: float) -> list[Comparison]:
    rows = rows[np.isfinite(rows["estimate"])]
    errors = domain.difference(rows["estimate"].to_numpy(), true)
    if len(rows) < FEWEST_ESTIMATES or not errors.std() > 0:
        return [Comparison(0, True)]
    failed, z = 1 - len(rows) / REPLICATES, errors / errors.std()
    size = abs(true) or bound * np.sqrt(N)
    comparisons = [
        # One failure refutes the hypothesis that there are none.
        Comparison(float(failed == 0), failed > FAILURE_TOLERANCE),
        Comparison(stats.ttest_1samp(z, 0).pvalue, abs(errors.mean()) > RELATIVE_TOLERANCE * size),
        Comparison(stats.normaltest(z).pvalue, False),
    ]
    if bound > 0:
        ratio = errors.var(ddof=1) / bound**2
        comparisons.append(Comparison(_variance_test(ratio, len(rows)), _is_off(ratio)))
    if rows["se"].notna().any():
        ratio = (rows["se"] ** 2).mean() / errors.var(ddof=1)
        comparisons.append(Comparison(_variance_test(1 / ratio, len(rows)), _is_off(ratio**0.5)))
    if rows["lower"].notna().any():
        nearest = rows["estimate"] - errors  # On a circle, the turn of the truth that is nearest.
        covered = int(((rows["lower"] <= nearest) & (nearest <= rows["upper"])).sum())
        off = abs(covered / len(rows) - 0.95) > COVERAGE_TOLERANCE
        comparisons.append(Comparison(stats.binomtest(covered, len(rows), 0.95).pvalue, off))
    return comparisons


def _is_off(ratio: float) -> bool:
    return abs(ratio - 1) > RELATIVE_TOLERANCE


def _variance_test(ratio: float, count: int) -> float:
    """The two-sided p-value of a sample variance that is `ratio` times the supposed one."""
    statistic, law = ratio * (count - 1), stats.chi2(count - 1)
    return 2 * min(law.cdf(statistic), law.sf(statistic))
