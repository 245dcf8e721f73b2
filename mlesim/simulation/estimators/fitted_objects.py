"""Read the fitted objects of statsmodels and lifelines, without importing either."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from mlesim.arrays import Floats
from mlesim.distributions.base import Distribution
from mlesim.distributions.reading import column_names, is_table
from mlesim.distributions.regression.base import RegressionBase
from mlesim.errors import InputError
from mlesim.inference.intervals import wald_multiplier
from mlesim.simulation.estimators.estimate import Estimate
from mlesim.simulation.sources import Origin


class MissingOutcomeError(Exception):
    """An ordinal fit has too few cut points, so that their numbers are not the model's."""


class _Map(NamedTuple):
    """A monotone function, and the size of its slope."""

    value: Callable[[Any], Any]
    slope: Callable[[Any], Any]


_SAME = _Map(lambda x: x, lambda x: 1.0)
_EXP = _Map(np.exp, np.exp)
_EXPIT = _Map(special.expit, lambda x: special.expit(x) * special.expit(-x))
_RECIPROCAL = _Map(lambda x: 1 / np.maximum(x, 0), lambda x: x**-2.0)
_ROOT = _Map(np.sqrt, lambda x: 0.5 / np.sqrt(x))


class _Reading(NamedTuple):
    """A name of ours for a library's parameter."""

    name: str
    map: _Map = _SAME
    #: If the name is a built-in family's own, it has this meaning only in this family.
    family: str | None = None


_NB_SIZE = _Reading("size", _RECIPROCAL, "negative_binomial")
#: By statsmodels' class: the mean that an intercept stands for when there are no covariates.
_MEANS = {
    "OLS": _Reading("mu", _SAME, "normal"),
    "Logit": _Reading("p", _EXPIT, "bernoulli"),
    **dict.fromkeys(["Poisson", "ZeroInflatedPoisson"], _Reading("rate", _EXP, "poisson")),
    **dict.fromkeys(
        ["NegativeBinomial", "NegativeBinomialP", "ZeroInflatedNegativeBinomialP"],
        _Reading("mean", _EXP, "negative_binomial"),
    ),
}
#: By lifelines' class and name.
_LIFELINES = {
    ("WeibullFitter", "lambda_"): _Reading("scale", _SAME, "weibull"),
    ("WeibullFitter", "rho_"): _Reading("shape", _SAME, "weibull"),
    ("ExponentialFitter", "lambda_"): _Reading("rate", _RECIPROCAL, "exponential"),
    ("LogNormalFitter", "mu_"): _Reading("mu", _SAME, "lognormal"),
    ("LogNormalFitter", "sigma_"): _Reading("sigma", _SAME, "lognormal"),
    ("WeibullAFTFitter", "rho_"): _Reading("shape", _EXP, "weibull"),
    ("LogNormalAFTFitter", "sigma_"): _Reading("sigma", _EXP, "lognormal"),
}
#: By the class of a GLM's family: what the mean is called.
_GLM_MEANS = {
    "Gaussian": ("mu", "normal"),
    "Binomial": ("p", "bernoulli"),
    "Poisson": ("rate", "poisson"),
    "NegativeBinomial": ("mean", "negative_binomial"),
}


@dataclass
class _Term:
    """One of the library's parameters."""

    name: str
    #: The estimate, its standard error, and the interval's ends.
    numbers: Floats
    #: In order of preference.
    readings: list[_Reading] = field(default_factory=list)
    #: Whether it may be left out if the model has no name for it.
    optional: bool = False

    def mapped(self, by: _Map) -> Floats:
        estimate, se, *ends = self.numbers
        with np.errstate(all="ignore"):
            return np.array(
                [by.value(estimate), se * by.slope(estimate), *np.sort(by.value(np.array(ends)))]
            )


def library_of(output: object) -> str | None:
    packages = {kind.__module__.partition(".")[0] for kind in type(output).__mro__}
    return next(iter(packages & {"statsmodels", "lifelines"}), None)


def has_converged(fitted: Any) -> bool:
    """By statsmodels' flags; lifelines raises instead."""
    flags = getattr(fitted, "mle_retvals", None) or {}
    return bool(flags.get("converged", getattr(fitted, "converged", True)))


def estimate_from(fitted: Any, origin: Origin, data: Callable[[], Any], level: float) -> Estimate:
    """Its results under the names of `origin`. `data()` is the sample that it was given."""
    is_lifelines = library_of(fitted) == "lifelines"
    kind = type(fitted if is_lifelines else getattr(fitted, "model", fitted)).__name__
    if np.ndim(getattr(fitted, "params_" if is_lifelines else "params", 0)) != 1:
        raise InputError(
            f"The estimator returned a {type(fitted).__name__}, which has no list of fitted "
            'parameters. Return what .fit() gives, or a dict such as {"name": value}.'
        )
    model = origin if isinstance(origin, Distribution) else None
    families = {} if model is None else model.family_of
    if kind in ("CoxPHFitter", "PHReg") and _has_time_ratios(origin):
        raise InputError(
            f"The coefficients of {kind} are log hazard ratios, and those of {origin.name} are "
            "log time ratios. Convert them, give their true values to a DataGenerator, or put the "
            'covariates on the hazard, as on="rate" does for an exponential regression.'
        )
    terms = list(
        _lifelines_terms(fitted, level) if is_lifelines else _statsmodels_terms(fitted, data, level)
    )
    known = {*origin.names, *(() if model is None else model.declared)}
    cuts = sum(term.name.startswith("cut[") for term in terms)
    if cuts and f"cut[{cuts}]" in known:
        raise MissingOutcomeError(f"an outcome is absent, so {kind} has only {cuts} cut points")
    found: dict[str, Floats] = {}
    left = []
    for term in terms:
        fitting = (r for r in term.readings if r.family in (None, families.get(r.name, r.family)))
        if reading := next((r for r in fitting if r.name in known - found.keys()), None):
            found[reading.name] = term.mapped(reading.map)
        elif not term.optional:
            left.append(term)
    if model is not None and "Intercept" in found and len(left) == 1 and _is_numbered(left[0].name):
        slopes = model.params.keys() - found.keys() - families.keys()
        found |= {slopes.pop(): left.pop().numbers} if len(slopes) == 1 else {}
    if (left and model is not None) or (known and not found):
        raise InputError(
            f"{kind} calls its estimates {_listed([term.name for term in terms])}, and "
            f"{origin.name} has {_listed(origin.names)}. It is not certain what "
            f"{left[0].name!r} stands for, so return mlesim.Estimate(params, se=...) with dicts "
            "by these names" + (", or fit with a formula." if _is_numbered(left[0].name) else ".")
        )
    found |= {term.name: term.numbers for term in left}
    return Estimate(*({k: v[part] for k, v in found.items()} for part in (0, 1, slice(2, 4))))


def _has_time_ratios(origin: Origin) -> bool:
    """Whether a regression's predictor lengthens all times, where a hazard's shortens them."""
    scale = origin.link.response if isinstance(origin, RegressionBase) else None
    return scale is not None and bool(scale.back(1.0) > scale.back(0.0))


def _listed(names: Sequence[str]) -> str:
    return ", ".join([*names[:12], "..."] if len(names) > 12 else names)


def _is_numbered(name: str) -> bool:
    """statsmodels calls the columns of a bare array x1, x2 and so on."""
    return re.fullmatch(r"x\d+", name) is not None


# statsmodels


def _statsmodels_terms(fitted: Any, data: Callable[[], Any], level: float) -> Iterator[_Term]:
    model, kind = fitted.model, type(fitted.model).__name__
    numbers = np.full((len(fitted.params), 4), np.nan)
    numbers[:, 0] = fitted.params
    # It has no standard errors where its Hessian could not be inverted, or after a penalty.
    with suppress(ValueError, AttributeError, NotImplementedError):
        numbers[:, 1], numbers[:, 2:] = fitted.bse, fitted.conf_int(alpha=1 - level)
    names = fitted.params.index if hasattr(fitted.params, "index") else model.data.param_names
    terms = [_Term(str(k), row, [_Reading(str(k))]) for k, row in zip(names, numbers, strict=True)]
    for term in terms:  # A factor's levels are the same with C() as without it.
        term.readings.append(_Reading(re.sub(r"\bC\((\w+)\)", r"\1", term.name)))
        term.readings.append(_Reading(re.sub(r"(\w+)(?=\[)", r"C(\1)", term.name)))
    inflation = getattr(model, "k_inflate", 0)
    width = 0 if getattr(model, "exog", None) is None else model.exog.shape[1]
    for term, column in zip(terms[inflation:], model.exog.T if width else (), strict=False):
        # A time-series model puts its trend first, so only a constant is known by its place.
        if term.name in ("const", "Intercept") or (_is_numbered(term.name) and (column == 1).all()):
            term.readings.append(_Reading("Intercept"))
            term.readings += _readings_of_mean(model) if width == 1 else []
        elif _is_numbered(term.name) and isinstance(model.data.orig_exog, np.ndarray):
            term.readings = _readings_of_column(term.name, column, data())
    for term in terms[:inflation] if getattr(model, "inflation", "") == "logit" else ():
        name = term.name.removeprefix("inflate_")
        term.readings.append(_Reading("zero.Intercept" if name == "const" else f"zero.{name}"))
        term.readings += [_Reading("zero", _EXPIT)] if name == "const" and inflation == 1 else []
    if "NegativeBinomial" in kind and _is_nb2(getattr(model, "model_main", model)):
        terms[-1].readings.append(_NB_SIZE)
    if kind == "OrderedModel":
        terms[width:] = _cut_points(fitted, terms[width:], level)
    if kind == "BetaModel":
        terms[width:] = _precisions(model, terms[width:], data)
    if kind == "MixedLM":
        terms[width:] = _variance_components(fitted)
    yield from terms


def _inverse_of(link: Any) -> _Map:
    return _Map(link.inverse, lambda x: np.abs(link.inverse_deriv(x)))


def _readings_of_mean(model: Any) -> list[_Reading]:
    if own := _GLM_MEANS.get(type(getattr(model, "family", None)).__name__):
        return [_Reading(own[0], _inverse_of(model.family.link), own[1])]
    return [_MEANS[kind]] if (kind := type(model).__name__) in _MEANS else []


def _precisions(model: Any, terms: list[_Term], data: Callable[[], Any]) -> Iterator[_Term]:
    """What it calls `precision` is a coefficient, by default on the scale of the logarithm."""
    link = model.link_precision
    for term, column in zip(terms, np.asarray(model.exog_precision).T, strict=True):
        is_intercept = (column == 1).all()
        if is_intercept and len(terms) == 1:
            yield _Term("precision", term.mapped(_inverse_of(link)), [_Reading("precision")])
            continue
        names = [_Reading("Intercept")] if is_intercept else _readings_of_column("", column, data())
        own = [_Reading(f"precision.{k.name}") for k in names if type(link).__name__ == "Log"]
        yield replace(term, readings=term.readings + own)


def _is_nb2(model: Any) -> bool:
    """Whether the variance is mean + alpha mean^2."""
    return (
        getattr(model, "parameterization", 0) == 2 or getattr(model, "loglike_method", "") == "nb2"
    )


def _readings_of_column(numbered: str, column: Floats, data: Any) -> list[_Reading]:
    """The sample's columns that equal it. One that is called x1 too may be another altogether."""
    names = column_names(data) if is_table(data) else []
    equal = [str(name) for name in names if np.array_equal(data[name], column)]
    return [_Reading(name) for name in equal + [numbered] * (numbered not in names)]


def _cut_points(fitted: Any, terms: list[_Term], level: float) -> Iterator[_Term]:
    """It reports the first cut point, and then the logarithms of the gaps."""
    raw = np.array([term.numbers[0] for term in terms])
    slopes = np.tril(np.tile(np.r_[1, np.exp(raw[1:])], (len(raw), 1)))
    covariance = np.full((len(raw), len(raw)), np.nan)
    with suppress(ValueError):
        covariance = np.asarray(fitted.cov_params())[-len(raw) :, -len(raw) :]
    cuts = np.cumsum(np.r_[raw[0], np.exp(raw[1:])])
    errors, z = np.sqrt(np.diag(slopes @ covariance @ slopes.T)), wald_multiplier(level)
    for j, (cut, se) in enumerate(zip(cuts, errors, strict=True)):
        name = f"cut[{j}]"
        yield _Term(name, np.array([cut, se, cut - z * se, cut + z * se]), [_Reading(name)])


def _variance_components(fitted: Any) -> Iterator[_Term]:
    """Its `params` hold them divided by the residual variance, and so do their standard errors."""

    def term(name: str, value: float, reading: _Reading) -> _Term:
        return _Term(name, np.array([value, np.nan, np.nan, np.nan]), [_Reading(name), reading])

    model, covariance = fitted.model, np.asarray(fitted.cov_re)
    theirs = [name.removesuffix(" Var") for name in model.data.exog_re_names[: len(covariance)]]
    ours = ["Intercept" if (model.exog_re[:, j] == 1).all() else k for j, k in enumerate(theirs)]
    for i, j in zip(*np.triu_indices(len(covariance)), strict=True):
        if i == j:
            yield term(f"{theirs[i]} Var", covariance[i, i], _Reading(f"sd[{ours[i]}]", _ROOT))
        else:
            scale = np.sqrt(covariance[i, i] * covariance[j, j])
            reading = _Reading(f"corr[{ours[i]},{ours[j]}]", _Map(scale.__rtruediv__, _SAME.slope))
            yield term(f"{theirs[i]} x {theirs[j]} Cov", covariance[i, j], reading)
    for name, value in zip(model.exog_vc.names, fitted.vcomp, strict=True):
        yield term(f"{name} Var", value, _Reading(f"{name} Var"))
    residual = term("Residual Var", fitted.scale, _Reading("sigma", _ROOT, "normal"))
    yield replace(residual, optional=True)


# lifelines


def _lifelines_terms(fitted: Any, level: float) -> Iterator[_Term]:
    """Its intervals for parameters are Wald's, but at a level of its own."""
    kind, z, params = type(fitted).__name__, wald_multiplier(level), fitted.params_
    errors = np.sqrt(np.diag(fitted.variance_matrix_))
    if hasattr(fitted, "standard_errors_"):  # These are robust, if that was asked for.
        errors = fitted.standard_errors_[params.index].to_numpy()
    parts = [key[0] for key in params.index if isinstance(key, tuple)]
    for key, estimate, se in zip(params.index, params.to_numpy(), errors, strict=True):
        if not isinstance(key, tuple):
            name, part = str(key), key
            readings = [_Reading(name)]
            readings += [_Reading(name.rstrip("_"))] if (kind, part) not in _LIFELINES else []
        else:
            part, covariate = key
            name = f"{part}.{covariate}"
            readings = [_Reading(name)]
            if part == getattr(fitted, "_primary_parameter_name", None):
                readings.append(_Reading(covariate))
            elif own := _LIFELINES.get((kind, part)):
                readings.append(_Reading(f"{own.name}.{covariate}"))
        if parts.count(part) <= 1 and (own := _LIFELINES.get((kind, part))):
            readings.append(own)
        yield _Term(name, np.array([estimate, se, estimate - z * se, estimate + z * se]), readings)
