"""A two-normal mixture beside scikit-learn's EM, per replicate. It needs scikit-learn:

    python benchmarks/composed_models.py

mlesim's time is a whole study: drawing, the search among rival maxima, and standard errors. That of
scikit-learn is its fit alone, from one start. Both get the same samples, and are timed by CPU.
"""

import time

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import mlesim

#: EM stops when the mean log-likelihood gains less than this, some 1e-3 standard errors short.
TOLERANCE = 1e-10
REPLICATES, COMPARED = 2000, 40
CASES = {
    "like Old Faithful": (272, {"weight": [0.36, 0.64], "mu": [54.6, 80.1], "sigma": [5.9, 5.9]}),
    "3 sd apart": (200, {"weight": [0.4, 0.6], "mu": [0, 3], "sigma": [1, 1]}),
    "unequal spreads": (500, {"weight": [0.3, 0.7], "mu": [0, 4], "sigma": [1, 1.5]}),
    "large": (5000, {"weight": [0.4, 0.6], "mu": [0, 3], "sigma": [1, 1]}),
}


def compare(n: int, theta: dict[str, list[float]]) -> str:
    model, options = mlesim.mixture("normal", "normal"), {"n": n, "workers": 1, "progress": False}
    mlesim.simulate(model, theta, replicates=2, **options)  # Compiles.
    replicates = REPLICATES if n < 1000 else REPLICATES // 10
    start = time.process_time()
    study = mlesim.simulate(model, theta, replicates=replicates, **options)
    ours = (time.process_time() - start) / replicates

    samples = [study.sample(replicate=k)[:, None] for k in range(COMPARED)]
    em = GaussianMixture(2, tol=TOLERANCE, max_iter=100_000, reg_covar=0, random_state=0)
    em.fit(samples[0])
    start = time.process_time()
    reached = np.array([em.fit(x).lower_bound_ * n for x in samples])
    theirs = (time.process_time() - start) / COMPARED
    gain = study.estimates.groupby("replicate").loglik.first().to_numpy()[:COMPARED] - reached
    return (
        f"{n} | {ours * 1e6:,.0f} | {theirs * 1e6:,.0f} | {theirs / ours:.0f} | "
        f"{(gain > 1e-3).sum()} | {(~(gain > -1e-3)).sum()}"
    )


if __name__ == "__main__":
    print(f"| case | n | mlesim, µs | scikit-learn, µs | ratio | higher of {COMPARED} | lower |")
    print("|---" * 7 + "|")
    with threadpool_limits(1):
        for name, case in CASES.items():
            print(f"| {name} | {compare(*case)} |", flush=True)
