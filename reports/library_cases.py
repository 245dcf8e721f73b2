"""The estimators that library_audit.py checks. Each function returns the arguments of `verify`.

A function's body is all the glue that its row needs, and its lines are counted as such.
"""

import lifelines
import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from arch import arch_model
from iminuit import Minuit
from iminuit.cost import UnbinnedNLL
from scipy import special, stats
from sklearn.covariance import EmpiricalCovariance
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.mixture import GaussianMixture
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import mlesim
from mlesim import Estimate, censored, mixture, models, positive, regression, unit, zero_inflated

#: By function name: the library, the row's title, the function and its budget.
CASES = {}
#: The regressions share one fixed covariate and two coefficients.
X = {"x": stats.norm.ppf((np.random.default_rng(0).permutation(100) + 0.5) / 100)}
LINE = {"Intercept": 0.5, "x": 0.5}
#: For the slowest estimators, only the property that needs few calls.
ONLY_MAXIMUM = {"properties": ["maximum"], "max_fits": 200, "max_n": 400}


def case(library, title, **budget):
    def register(function):
        CASES[function.__name__] = library, title, function, {"max_fits": 1500} | budget
        return function

    return register


def exog(data):
    return sm.add_constant(data["x"].to_numpy())


# statsmodels


@case("statsmodels", "`OLS`")
def ols():
    model = regression("normal", "y ~ x", X)
    return model, LINE | {"sigma": 1}, lambda d: sm.OLS(d.y, exog(d)).fit()


@case("statsmodels", "`Logit`")
def logit():
    return regression("bernoulli", "y ~ x", X), LINE, lambda d: sm.Logit(d.y, exog(d)).fit(disp=0)


@case("statsmodels", "`Probit`")
def probit():
    model = regression("bernoulli", "y ~ x", X, link="probit")
    return model, LINE, lambda d: sm.Probit(d.y, exog(d)).fit(disp=0)


@case("statsmodels", "`Poisson`")
def poisson():
    return regression("poisson", "y ~ x", X), LINE, lambda d: sm.Poisson(d.y, exog(d)).fit(disp=0)


@case("statsmodels", "`GLM`, gamma with a log link")
def gamma_glm():
    model, family = regression("gamma", "y ~ x", X), sm.families.Gamma(sm.families.links.Log())
    return model, LINE | {"shape": 2}, lambda d: sm.GLM(d.y, exog(d), family).fit()


@case("statsmodels", "`NegativeBinomial`")
def negative_binomial():
    model = regression("negative_binomial", "y ~ x", X)
    return model, LINE | {"size": 2}, lambda d: sm.NegativeBinomial(d.y, exog(d)).fit(disp=0)


@case("statsmodels", "`NegativeBinomial`, alpha = 2, refitted if it warns", properties=["maximum"])
def negative_binomial_small():
    def estimator(d):
        found = sm.NegativeBinomial(d.y, exog(d)).fit(disp=0)
        if found.mle_retvals["converged"]:
            return found
        return sm.NegativeBinomial(d.y, exog(d)).fit([0, 0, 1], "nm", maxiter=2000, disp=0)

    theta = {"Intercept": 0.7, "x": 0.8, "size": 0.5}
    return regression("negative_binomial", "y ~ x", X), theta, estimator


@case("statsmodels", "`NegativeBinomialP`")
def negative_binomial_p():
    model = regression("negative_binomial", "y ~ x", X)
    return model, LINE | {"size": 2}, lambda d: sm.NegativeBinomialP(d.y, exog(d)).fit(disp=0)


@case("statsmodels", "`ZeroInflatedPoisson`")
def zero_inflated_poisson():
    model, theta = regression(zero_inflated("poisson"), "y ~ x", X), LINE | {"zero": 0.3}
    return model, theta, lambda d: sm.ZeroInflatedPoisson(d.y, exog(d)).fit(disp=0)


@case("statsmodels", "`ZeroInflatedNegativeBinomialP`", **ONLY_MAXIMUM)
def zero_inflated_negative_binomial():
    model = regression(zero_inflated("negative_binomial"), "y ~ x", X)
    theta = {"Intercept": 1.5, "x": 0.5, "size": 2, "zero": 0.3}
    return model, theta, lambda d: sm.ZeroInflatedNegativeBinomialP(d.y, exog(d)).fit(disp=0)


@case("statsmodels", "`TruncatedLFPoisson`")
def truncated_poisson():
    model = regression(mlesim.truncated("poisson", low=1), "y ~ x", X)
    return model, LINE, lambda d: sm.TruncatedLFPoisson(d.y, exog(d)).fit(disp=0)


@case("statsmodels", "`BetaModel`")
def beta():
    def estimator(d):
        found = BetaModel(d.y.to_numpy(), exog(d)).fit()
        se = {"Intercept": found.bse[0], "x": found.bse[1]}
        a, b, log_precision = found.params
        return Estimate({"Intercept": a, "x": b, "precision": np.exp(log_precision)}, se)

    return regression("beta", "y ~ x", X), LINE | {"precision": 10}, estimator


@case("statsmodels", "`OrderedModel`", min_n=50, **ONLY_MAXIMUM)
def ordinal():
    model, theta = regression(models.ordinal(4), "y ~ x", X), {"x": 1, "cut": [-1, 0, 1]}
    return model, theta, lambda d: OrderedModel(d.y, d[["x"]], distr="logit").fit(disp=0)


@case("statsmodels", "`MixedLM`, `reml=False`", **ONLY_MAXIMUM)
def mixed():
    rows = X | {"group": np.arange(100) // 5}
    model = regression("normal", "y ~ x", rows, groups="group")
    theta = LINE | {"sigma": 1, "sd[Intercept]": 0.7}
    return model, theta, lambda d: smf.mixedlm("y ~ x", d, groups="group").fit(reml=False)


@case("statsmodels", "`PHReg`", **ONLY_MAXIMUM)
def proportional_hazards():
    model = regression(censored("exponential", at=2), "time + event ~ x", X).fix(Intercept=0)

    def partial_loglik(d, x):
        order = np.argsort(-d.time.to_numpy())
        risks, events = x * d.x.to_numpy()[order], d.event.to_numpy()[order]
        return (risks - np.logaddexp.accumulate(risks)) @ events

    return model, {"x": 0.5}, lambda d: sm.PHReg(d.time, d[["x"]], d.event).fit(), partial_loglik


def autoregression():
    """AR(1) with mean 0. The state is the next value's mean and variance, stationary at first."""
    return mlesim.TimeSeriesModel(
        initial=lambda phi, sigma2: (0.0, sigma2 / (1 - phi**2)),
        logpdf=lambda x, state: (
            -((x - state[0]) ** 2 / state[1] + np.log(2 * np.pi * state[1])) / 2
        ),
        update=lambda x, phi, sigma2: (phi * x, sigma2),
        sample=lambda rng, size, state: rng.normal(state[0], np.sqrt(state[1]), size),
        params={"phi": mlesim.interval(-1, 1), "sigma2": positive},
    )


@case("statsmodels", "`ARIMA(1, 0, 0)`", max_n=1600)
def arima():
    def estimator(x):
        found = sm.tsa.ARIMA(x, order=(1, 0, 0), trend="n").fit()
        return Estimate(found.params, found.bse)

    return autoregression(), {"phi": 0.6, "sigma2": 1}, estimator


# lifelines


@case("lifelines", "`ExponentialFitter`", **ONLY_MAXIMUM)
def exponential_fitter():
    model = censored("exponential", at=2)
    return model, {"rate": 1}, lambda d: lifelines.ExponentialFitter().fit(d.time, d.event)


@case("lifelines", "`WeibullFitter`", **ONLY_MAXIMUM)
def weibull_fitter():
    model, theta = censored("weibull", at=2), {"shape": 1.5, "scale": 1.5}
    return model, theta, lambda d: lifelines.WeibullFitter().fit(d.time, d.event)


@case("lifelines", "`LogNormalFitter`", **ONLY_MAXIMUM)
def lognormal_fitter():
    model, theta = censored("lognormal", at=2), {"mu": 0, "sigma": 1}
    return model, theta, lambda d: lifelines.LogNormalFitter().fit(d.time, d.event)


@case("lifelines", "`WeibullAFTFitter`", **ONLY_MAXIMUM)
def weibull_aft():
    model, theta = regression(censored("weibull", at=3), "time + event ~ x", X), {"shape": 1.5}
    return model, LINE | theta, lambda d: lifelines.WeibullAFTFitter().fit(d, "time", "event")


@case("lifelines", "`CoxPHFitter`", **ONLY_MAXIMUM)
def cox():
    model, theta, _, partial_loglik = proportional_hazards()
    return model, theta, lambda d: lifelines.CoxPHFitter().fit(d, "time", "event"), partial_loglik


# scikit-learn


def coefficients(fitter):
    def estimator(d):
        found = fitter.fit(d[["x"]].to_numpy(), d.y.to_numpy())
        return {"Intercept": np.ravel(found.intercept_)[0], "x": found.coef_.ravel()[0]}

    return estimator


@case("scikit-learn", "`LogisticRegression(C=np.inf)`")
def logistic_unpenalised():
    return regression("bernoulli", "y ~ x", X), LINE, coefficients(LogisticRegression(C=np.inf))


@case("scikit-learn", "`LogisticRegression()`, against its penalised objective")
def logistic_penalised():
    def objective(d, Intercept, x):
        margins = (2 * d.y.to_numpy() - 1) * (Intercept + x * d.x.to_numpy())
        return special.log_expit(margins).sum() - x**2 / 2

    return regression("bernoulli", "y ~ x", X), LINE, coefficients(LogisticRegression()), objective


@case("scikit-learn", "`PoissonRegressor(alpha=0)`")
def poisson_regressor():
    return regression("poisson", "y ~ x", X), LINE, coefficients(PoissonRegressor(alpha=0))


@case("scikit-learn", "`EmpiricalCovariance`")
def covariance():
    def estimator(x):
        found = EmpiricalCovariance().fit(x)
        return {"mean": found.location_, "cov": found.covariance_}

    return models.multivariate_normal(2), {"mean": [0, 1], "cov": [[1, 0.5], [0.5, 2]]}, estimator


@case("scikit-learn", "`GaussianMixture(2)`")
def gaussian_mixture(**options):
    def estimator(x):
        found = GaussianMixture(2, random_state=0, **options).fit(x[:, None])
        sigma = np.sqrt(found.covariances_.ravel())
        return {"weight": found.weights_, "mu": found.means_.ravel(), "sigma": sigma}

    theta = {"weight": [0.3, 0.7], "mu": [0, 3], "sigma": [1, 1]}
    return mixture("normal", "normal"), theta, estimator


# arch


# Even the exact MLE is within the tolerance of efficiency only beyond n = 6,400, which takes calls.
@case("arch", "`arch_model`, GARCH(1, 1), `backcast=1`", min_n=400, max_n=25_600, max_fits=3700)
def garch():
    model = mlesim.TimeSeriesModel(
        initial=lambda omega, alpha, beta: omega + alpha + beta,  # As from a backcast of 1.
        logpdf=lambda x, state: -(np.log(2 * np.pi * state) + x**2 / state) / 2,
        update=lambda x, state, omega, alpha, beta: omega + alpha * x**2 + beta * state,
        sample=lambda rng, size, state: rng.normal(0, np.sqrt(state), size),
        params={"omega": positive, "alpha": unit, "beta": unit},
    ).restrict(lambda alpha, beta: alpha + beta < 1)

    def estimator(x):
        found = arch_model(x, mean="Zero").fit(disp="off", backcast=1.0)
        return Estimate(found.params.to_numpy(), found.std_err.to_numpy())

    return model, {"omega": 0.3, "alpha": 0.3, "beta": 0.4}, estimator


# iminuit


def minuit(logpdf, **start):
    def estimator(x):
        found = Minuit(UnbinnedNLL(x, logpdf, log=True), *start.values(), name=list(start))
        found.limits[list(start)[-1]] = (0, None)
        found.migrad().hesse()
        return Estimate(found.values.to_dict(), found.errors.to_dict()) if found.valid else None

    return estimator


@case("iminuit", "`UnbinnedNLL`, normal")
def minuit_normal():
    estimator = minuit(lambda x, mu, s: -(((x - mu) / s) ** 2) / 2 - np.log(s), mu=0, sigma=1)
    return "normal", {"mu": 1, "sigma": 2}, estimator


@case("iminuit", "`UnbinnedNLL`, Cauchy (Breit-Wigner)")
def minuit_cauchy():
    estimator = minuit(lambda x, m, s: np.log(s / (s**2 + (x - m) ** 2)), loc=0, scale=1)
    return "cauchy", {"loc": 1, "scale": 2}, estimator
