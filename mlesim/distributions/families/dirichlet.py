"""Shares of a whole: the beta distribution for any number of parts."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from mlesim.compiler.special import log_beta
from mlesim.distributions.array_domains import simplex, vector
from mlesim.distributions.domains import positive
from mlesim.distributions.families._sized import built_in
from mlesim.distributions.model import Model


def logpdf(x: Any, alpha: Any) -> Any:
    # As a product of beta functions, the constant keeps its digits when one alpha is huge.
    totals = np.cumsum(alpha, axis=0)
    terms = [(alpha[j] - 1) * np.log(x[..., j]) for j in range(len(alpha))]
    return sum(terms) - sum(log_beta(totals[j - 1], alpha[j]) for j in range(1, len(alpha)))


def sample(rng: np.random.Generator, size: int, alpha: Any) -> Any:
    return rng.dirichlet(alpha, size)


def start(x: Any) -> Any:
    """Each share has the variance mean (1 - mean) / (total + 1)."""
    mean = x.mean(axis=-2)
    total = (mean * (1 - mean)).sum(axis=-1) / x.var(axis=-2).sum(axis=-1) - 1
    return {"alpha": mean * total[..., None]}


@cache
def dirichlet(k: int) -> Model:
    """`k` positive shares that sum to 1, with the parameter `alpha`."""
    support = replace(simplex(k), closed_low=False)
    model = Model(
        logpdf, sample, {"alpha": vector(k, positive)}, support, start=start, name="dirichlet"
    )
    model.single_peaked = True
    return built_in(model, k)
