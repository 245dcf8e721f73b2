"""Covariates on the parameters of a family."""

from mlesim.distributions.regression.building import regression
from mlesim.distributions.regression.model import RegressionModel

__all__ = ["RegressionModel", "regression"]
