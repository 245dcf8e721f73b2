"""The modules of cases. To add one, import it and put it in a list below."""

from typing import Any

from . import composed, defects, estimators, held_out, models

#: Each list is reported apart. New cases stay held out only until they lead to a change in mlesim.
MODULES: dict[str, list[Any]] = {
    "development": [models, estimators, defects],
    "held_out": [held_out],
    "composed": [composed],
}


def cases(part: str) -> list[tuple[str, str, Any]]:
    """The split, the name and the record of each of the "models", "estimators" or "defects"."""
    return [
        (split, name, record)
        for split, modules in MODULES.items()
        for module in modules
        for name, record in getattr(module, part.upper(), {}).items()
    ]
