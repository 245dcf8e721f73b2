"""Turn the words on a command line into numbers, models and data."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mlesim.errors import InputError

if TYPE_CHECKING:
    from mlesim.distributions import Distribution
    from mlesim.simulation.sources import Origin

#: The constants that only a censored model has.
_CENSORING = {"at", "below", "stop_after", "stop_share"}


def pairs(words: Sequence[str] | None, example: str) -> dict[str, str]:
    """Words of the form NAME=VALUE, also as typed with spaces round the sign."""
    joined = re.sub(r"\0?=\0?(?=[^\0=]+(\0|$))", "=", "\0".join(_with_lists_whole(words or ())))
    found: dict[str, str] = {}
    for word in filter(None, joined.split("\0")):
        name, sign, value = (part.strip() for part in word.partition("="))
        if not (name and sign and value):
            raise InputError(f"{word!r} must have the form NAME=VALUE, as in {example}.")
        if name in found:
            raise InputError(f"{name} is given twice, as {found[name]} and {value}; keep one.")
        found[name] = value
    return found


def _with_lists_whole(words: Sequence[str]) -> list[str]:
    """A shell cuts `mean=[0, 1]` at its space."""
    whole: list[str] = []
    for word in words:
        if whole and whole[-1].count("[") > whole[-1].count("]"):
            word = f"{whole.pop()} {word}"
        whole.append(word)
    return whole


def listed(words: Sequence[str] | None) -> list[str] | None:
    """Names from an option that may be repeated, or hold several with commas between."""
    return " ".join(words).replace(",", " ").split() if words else None


def filters(words: Sequence[str] | None) -> list[tuple[str, str]]:
    return list(pairs(words, "--where voltage=34").items())


def number_or_name(text: str) -> Any:
    """What `text` spells: a number such as 2.5, 1e-3 or 1/3, a list in brackets, or else a name."""
    if text.startswith("["):
        from mlesim.distributions.parsing import parse

        return parse(text.rstrip(","), str)
    top, slash, bottom = text.rstrip(",").replace("\u2212", "-").partition("/")
    try:
        if slash:
            return float(top) / float(bottom)
        return int(top) if re.fullmatch(r"[+-]?[0-9]{1,15}", top) else float(top)
    except (ValueError, ZeroDivisionError):
        if re.fullmatch(r"[+-]?[\d.]*,[\d.,+-]+", text):
            raise InputError(
                f"Write {text} with a decimal point, and without commas. An array goes in "
                "brackets, as in mean=[0,1]."
            ) from None
        return text


def scenario(words: Sequence[str] | None) -> dict[str, Any]:
    return {name: number_or_name(text) for name, text in pairs(words, "shape=2").items()}


def origin_named(spec: str, fix: Sequence[str] | None) -> Origin:
    """A model, or a DataGenerator from the user's file."""
    from mlesim.distributions import FAMILIES, Distribution
    from mlesim.simulation.sources import resolve_origin
    from mlesim.simulation.study_file import object_named

    family = spec.casefold().replace("-", "_")
    model = resolve_origin(family if family in FAMILIES else object_named(spec))
    known = {name: number_or_name(text) for name, text in pairs(fix, "--fix sigma=1").items()}
    if not known:
        return model
    if not isinstance(model, Distribution):
        raise InputError("A DataGenerator has nothing to fix. Give its values as NAME=VALUE.")
    if known.keys() & _CENSORING - {*model.declared, *model.constants}:
        model = censored_model(model)
    return model.fix(**known)


def with_likelihood(origin: Origin) -> Distribution:
    from mlesim.distributions import Distribution

    if not isinstance(origin, Distribution):
        raise InputError("A DataGenerator has no likelihood, so it takes no data and no formula.")
    return origin


def is_censored(model: Distribution) -> bool:
    return model.domains.keys() >= _CENSORING


def censored_model(model: Distribution) -> Distribution:
    from mlesim.distributions.censoring import censored

    return model if is_censored(model) else censored(model)


def estimator_named(spec: str | None, **options: str | None) -> Any:
    """The user's function, or the MLE of this or another model with the `options` of `mle`."""
    from mlesim.distributions import Distribution
    from mlesim.simulation.estimators import mle
    from mlesim.simulation.study_file import object_named

    named = None if spec in (None, "mle") else object_named(spec or "")
    chosen: dict[str, Any] = {name: value for name, value in options.items() if value}
    if not chosen:
        return named
    if not isinstance(named, Distribution | str | None):
        raise InputError(f"--{min(chosen)} is for the built-in estimator, not for {spec}.")
    return mle(model=named, **chosen)
