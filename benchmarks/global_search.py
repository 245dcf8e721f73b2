"""Does an independent global search find a higher interior maximum than mlesim's fitter?

The search shares no code with the fitter: differential evolution, on several islands for each
sample, over SciPy's log-densities. Run: python benchmarks/global_search.py [FAMILY ...]
"""

import argparse

import numpy as np
from scipy import optimize, special, stats

import mlesim
from mlesim.inference import Status, fit_samples

SIZES = (5, 8, 12, 20, 60)
ISLANDS, POPULATION, GENERATIONS = 6, 12, 160
MARGIN = 1e-5

# For each family: SciPy's log-density, and the kind of each parameter.
FAMILIES = {
    "bernoulli": (stats.bernoulli.logpmf, "p"),
    "binomial": (lambda x, p: stats.binom.logpmf(x, 10, p), "p"),
    "poisson": (stats.poisson.logpmf, "s"),
    "geometric": (stats.geom.logpmf, "p"),
    "negative_binomial": (lambda x, m, k: stats.nbinom.logpmf(x, k, k / (k + m)), "sk"),
    "exponential": (lambda x, rate: stats.expon.logpdf(x, scale=1 / rate), "k"),
    "normal": (stats.norm.logpdf, "ls"),
    "lognormal": (lambda x, mu, s: stats.lognorm.logpdf(x, s, scale=np.exp(mu)), "rk"),
    "gamma": (lambda x, a, s: stats.gamma.logpdf(x, a, scale=s), "ks"),
    "uniform": (lambda x, upper: stats.uniform.logpdf(x, 0, upper), "s"),
    "weibull": (lambda x, c, s: stats.weibull_min.logpdf(x, c, scale=s), "ks"),
    "beta": (stats.beta.logpdf, "kk"),
    "cauchy": (stats.cauchy.logpdf, "ls"),
    "logistic": (stats.logistic.logpdf, "ls"),
    "laplace": (stats.laplace.logpdf, "ls"),
    "gumbel": (stats.gumbel_r.logpdf, "ls"),
    "student_t": (stats.t.logpdf, "kls"),
    "gev": (lambda x, loc, s, shape: stats.genextreme.logpdf(x, -shape, loc, s), "lsr"),
    "generalized_pareto": (lambda x, s, shape: stats.genpareto.logpdf(x, shape, 0, s), "sr"),
    "von_mises": (lambda x, mu, kappa: stats.vonmises.logpdf(x, kappa, mu), "lk"),
    "pareto": (lambda x, b, s: stats.pareto.logpdf(x, b, scale=s), "ks"),
}
# These have spikes for every sample, so a higher point counts only if it is a true local maximum.
UNBOUNDED = {"student_t", "gev", "generalized_pareto"}
BOX = 9.0


def to_theta(u, kinds, x):
    """Search coordinates, of ordinary size 1, as parameters."""
    centre = np.median(x, axis=-1, keepdims=True)
    spread = np.median(np.abs(x - centre), axis=-1, keepdims=True) + 1e-3
    maps = {
        "l": lambda v: centre + spread * np.sinh(v),
        "s": lambda v: spread * np.exp(v),
        "k": np.exp,
        "p": special.expit,
        "r": lambda v: np.sinh(v) / 2,
    }
    return [maps[kind](u[..., j, None]) for j, kind in enumerate(kinds)]


def loglik(name, u, x):
    logpdf, kinds = FAMILIES[name]
    value = np.fmax(logpdf(x, *to_theta(u, kinds, x)).sum(axis=-1), -np.inf)
    return np.where((np.abs(u) < BOX).all(axis=-1), value, -np.inf)


def evolve(name, x, rng):
    """The best point and value on each island: (samples, ISLANDS, p) and (samples, ISLANDS)."""
    x, size = x[:, None, None], len(FAMILIES[name][1])
    shape = (len(x), ISLANDS, POPULATION, size)
    points = rng.normal(size=(len(x), ISLANDS, 1, size)) + rng.normal(size=shape)
    values = loglik(name, points, x)
    for _ in range(GENERATIONS):
        order = rng.permutation(POPULATION)
        a, b, c = (points[:, :, np.roll(order, k)] for k in range(3))
        trials = a + rng.uniform(0.4, 0.9, (*shape[:3], 1)) * (b - c)
        found = loglik(name, trials, x)
        better = found >= values
        points[better], values[better] = trials[better], found[better]
    best = values.argmax(axis=2)[..., None, None]
    return np.take_along_axis(points, best, axis=2)[:, :, 0], values.max(axis=2)


def is_local_maximum(name, u, x):
    """Whether a simplex stays put there, with the likelihood falling smoothly all around."""
    if (
        np.abs(u).max() > BOX - 1
        or np.isinf(loglik(name, u + 1e-4 * np.vstack([np.eye(len(u)), -np.eye(len(u))]), x)).any()
    ):
        return False
    options = {"xatol": 1e-7, "fatol": 1e-10, "maxiter": 600}
    end = optimize.minimize(lambda v: -loglik(name, v, x), u, method="Nelder-Mead", options=options)
    slope = optimize.approx_fprime(end.x, lambda v: loglik(name, v, x), 1e-8)
    return bool(end.success and np.abs(end.x - u).max() < 0.3 and np.abs(slope).max() < 1e-2)


def random_samples(model, count, n, rng):
    """Each from its own theta; every other one is pooled from two, to make rival maxima."""

    def draw(size):
        theta = [
            d.move(d.centre, rng.normal() * (0.4 if k == "shape" and not d.bounded else 1))
            for k, d in model.params.items()
        ]
        return model.draw(rng, np.array(theta), 1, size).values[0]

    cuts = [n if k % 2 else n // 2 for k in range(count)]
    return np.array([np.hstack([draw(size) for size in (cut, n - cut) if size]) for cut in cuts])


def misses(name, count, seed=0):
    """The samples on which the search wins, each with its log-likelihood and ours."""
    rng, model = np.random.default_rng(seed), mlesim.models.FAMILIES[name]
    model = (model.fix(trials=10) if name == "binomial" else model).prepared()
    found = []
    for n in SIZES:
        x = random_samples(model, count // len(SIZES), n, rng)
        fits = fit_samples(model, mlesim.distributions.ColumnSamples({"x": x}))
        ours = np.where(fits.status <= Status.BOUNDARY, fits.loglik, -np.inf)
        with np.errstate(all="ignore"):
            points, values = evolve(name, x, rng)
            for row in np.flatnonzero(values.max(axis=1) > ours + MARGIN):
                higher = np.flatnonzero(values[row] > ours[row] + MARGIN)
                if name in UNBOUNDED:
                    higher = [k for k in higher if is_local_maximum(name, points[row, k], x[row])]
                if len(higher):
                    best = max(higher, key=lambda k, row=row: values[row, k])
                    theta = np.ravel(to_theta(points[row, best], FAMILIES[name][1], x[row]))
                    found.append((x[row], theta, values[row, best], ours[row]))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.families:
        found = misses(name, options.samples, options.seed)
        print(
            f"{name:20} {len(found)} of {options.samples} samples have a higher maximum", flush=True
        )
        for x, theta, theirs, ours in found[:6]:
            print(f"    {theirs:.5f} at {theta} against {ours:.5f}, for {x.tolist()}")


if __name__ == "__main__":
    main()
