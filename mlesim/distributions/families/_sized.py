"""The families that take a size, such as `dirichlet(3)`."""

from mlesim.distributions.model import Model


def built_in(model: Model, size: int) -> Model:
    """The new model, marked as the built-in family of its name and that size."""
    model.expression = f"mlesim.models.{model.name}({size})"
    model.family_of = dict.fromkeys(model.declared, model.name)
    return model
