"""Covariates on one parameter of a family."""

from mlesim.models.regression.model import RegressionModel, regression

__all__ = ["RegressionModel", "regression"]
