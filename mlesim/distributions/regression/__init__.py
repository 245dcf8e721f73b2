"""Covariates on one parameter of a family."""

from mlesim.distributions.regression.model import RegressionModel, regression

__all__ = ["RegressionModel", "regression"]
