"""Models, and the built-in families by name: `mlesim.models.gamma`."""

from mlesim.errors import InputError, suggest
from mlesim.models.base import BaseModel
from mlesim.models.domains import Domain
from mlesim.models.families import FAMILIES
from mlesim.models.likelihood import FunctionLikelihood, Likelihood
from mlesim.models.model import Model
from mlesim.models.samples import ColumnSamples, ObjectSamples, Samples

__all__ = [
    "FAMILIES",
    "BaseModel",
    "ColumnSamples",
    "Domain",
    "FunctionLikelihood",
    "Likelihood",
    "Model",
    "ObjectSamples",
    "Samples",
    "resolve",
]


def resolve(model: BaseModel | str) -> BaseModel:
    """The model itself, or the built-in family of that name."""
    if isinstance(model, BaseModel):
        return model
    if not isinstance(model, str):
        raise InputError(
            f"A model is an mlesim.Model or a family's name, not {model!r}. "
            "For a SciPy distribution, use mlesim.from_scipy."
        )
    if model not in FAMILIES:
        raise InputError(
            f"There is no family {model!r}.{suggest(model, FAMILIES)} "
            f"The families are {', '.join(FAMILIES)}."
        )
    return FAMILIES[model]


def __getattr__(name: str) -> Model:
    if name not in FAMILIES:
        raise AttributeError(f"There is no family {name!r}.{suggest(name, FAMILIES)}")
    return FAMILIES[name]


def __dir__() -> list[str]:
    return [*__all__, *FAMILIES]
