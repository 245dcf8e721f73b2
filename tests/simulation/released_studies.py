"""Studies whose stores are kept beside this file, as release 0.1.0 wrote them from this script."""

from pathlib import Path

import numpy as np

import mlesim

STORES = Path(__file__).parent / "stores-of-0.1.0"
OWN = np.random.default_rng(1)


def jittered(x):
    return {"mu": x.mean() + OWN.normal() + np.random.normal()}  # noqa: NPY002


def resampled(x, rng):
    return {"mu": rng.permuted(x, axis=1)[:, 0]}


STUDIES = {
    "own": {
        "model": "normal",
        "theta": {"mu": 0, "sigma": 1},
        "estimators": {"jittered": jittered, "resampled": mlesim.batched(resampled)},
    },
    # Many of these fits end on an edge, or have no maximum.
    "awkward": {"model": "student_t", "theta": {"df": 2, "loc": 0, "scale": 1}},
    "censored": {
        "model": mlesim.censored("exponential"),
        "theta": {"rate": 1, "at": lambda rng, size: rng.exponential(3, size)},
    },
}


def run(name, store, replicates=12, **changes):
    return mlesim.simulate(
        **STUDIES[name] | changes, n=6, replicates=replicates, workers=1, store=store
    )


if __name__ == "__main__":
    for name in STUDIES:
        run(name, STORES / name)
