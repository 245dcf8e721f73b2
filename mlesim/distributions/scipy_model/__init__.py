"""Any SciPy distribution as a model."""

from mlesim.distributions.scipy_model.model import ScipyModel, from_scipy

__all__ = ["ScipyModel", "from_scipy"]
