"""Confirm the audit's faults with the libraries alone: python reproduce.py [ROW ...]

Each function draws its own data. It fails an assertion if the fault has gone.
"""

import sys
import warnings

import numpy as np
import statsmodels.api as sm
from sklearn.mixture import GaussianMixture
from statsmodels.tools.numdiff import approx_hess


def counts(rng, n, intercept, slope, size=None, zero=0.0):
    """Poisson or negative binomial counts with extra zeros, and their design matrix."""
    design = sm.add_constant(rng.normal(size=n))
    mean = np.exp(design @ [intercept, slope])
    y = rng.poisson(mean) if size is None else rng.negative_binomial(size, size / (size + mean))
    return y * (rng.random(n) >= zero), design


def negative_binomial_small():
    rng, gaps = np.random.default_rng(0), []
    for _ in range(600):
        data = counts(rng, 20, 0.7, 0.8, size=0.5)
        found = sm.NegativeBinomial(*data).fit(disp=0, skip_hessian=True)
        if found.mle_retvals["converged"] and found.params[-1] < 1e-6:
            again = sm.NegativeBinomial(*data).fit([*found.params[:2], 1], disp=0)
            gaps += [(again.llf - found.llf, found.params[-1], again.params[-1])]
    gaps = [gap for gap in gaps if gap[0] > 1]
    assert gaps
    gap, reported, better = max(gaps)
    return (
        f"On {len(gaps)} of 600 samples of 20, it reported convergence at an alpha under 1e-6, "
        f"more than 1 below its own maximum. On the worst it gave alpha = {reported:.0e}; started "
        f"from 1 it gave {better:.2f}, with a log-likelihood higher by {gap:.0f}."
    )


def zero_inflated_poisson():
    model = sm.ZeroInflatedPoisson(*counts(np.random.default_rng(0), 5000, 0.5, 0.5, zero=0.3))
    found = model.fit(disp=0)
    numerical = approx_hess(found.params, model.loglike)
    ratio = found.bse[0] / np.sqrt(np.linalg.inv(-numerical)[0, 0])
    assert ratio < 0.95
    return (
        f"At n = 5,000, the Hessian's entry for the two intercepts is "
        f"{model.hessian(found.params)[0, 1]:.0f}, and by differences of its own `loglike` it is "
        f"{numerical[0, 1]:.0f}. The inflation's standard error is "
        f"{ratio:.2f} times what those give."
    )


def unfinished(kind, samples, start, **theta):
    rng, stopped, mended = np.random.default_rng(0), 0, 0
    for _ in range(samples):
        data = counts(rng, 20, **theta)
        found = kind(*data).fit(disp=0, skip_hessian=True)
        if not found.mle_retvals["converged"]:
            again = kind(*data).fit(start, "nm", 5000, disp=0, skip_hessian=True)
            stopped, mended = stopped + 1, mended + (not again.llf < found.llf + 0.001)
    assert stopped
    return (
        f"On {stopped} of {samples} samples of 20 it said that it had not converged. On {mended} "
        'of those its result was NaN, or less likely than that of `method="nm"` from an ordinary '
        "start."
    )


def negative_binomial_p():
    return unfinished(sm.NegativeBinomialP, 200, [0, 0, 1], intercept=0.5, slope=0.5, size=2)


def zero_inflated_negative_binomial():
    theta = {"intercept": 1.5, "slope": 0.5, "size": 2, "zero": 0.3}
    return unfinished(sm.ZeroInflatedNegativeBinomialP, 50, [-1, 1.5, 0.5, 0.5], **theta)


def gaussian_mixture():
    rng, n = np.random.default_rng(0), 200_000
    x = (rng.normal(size=n) + 3 * (rng.random(n) > 0.3))[:, None]
    usual, tight = (GaussianMixture(2, tol=tol, random_state=0).fit(x) for tol in (1e-3, 1e-8))
    assert usual.converged_
    assert usual.weights_.min() > 0.32
    return (
        f"At n = 200,000, a weight of 0.3 came out as {usual.weights_.min():.3f} after "
        f"{usual.n_iter_} iterations, with `converged_` true. With `tol=1e-8` it was "
        f"{tight.weights_.min():.3f}, and the log-likelihood was higher by "
        f"{n * (tight.score(x) - usual.score(x)):.0f}."
    )


FAULTS = [
    negative_binomial_small,
    negative_binomial_p,
    zero_inflated_poisson,
    zero_inflated_negative_binomial,
    gaussian_mixture,
]

if __name__ == "__main__":
    known = {fault.__name__: fault for fault in FAULTS}
    if unknown := set(sys.argv[1:]).difference(known):
        sys.exit(f"There is no fault {min(unknown)}; choose from {', '.join(known)}.")
    for name in sys.argv[1:] or known:
        with warnings.catch_warnings(action="ignore"):
            print(f"{name}: {known[name]()}", flush=True)
