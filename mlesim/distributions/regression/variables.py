"""The columns that a regression will read, found before there is a table."""

from collections.abc import Collection, Mapping
from typing import Any

from mlesim.distributions.regression.formula import is_factor, right_side, sides, variables_in


def regression_variables(
    formula: str, options: Mapping[str, Any], columns: Collection[str]
) -> tuple[list[str], list[str]]:
    """The columns other than the response, and those of them that are labels.

    `options` are the keywords of `regression`. A dot in a formula stands for `columns`.
    """
    further = options.get("formulas")
    texts = [sides(formula)[1]]
    texts += [right_side(v, k) for k, v in further.items()] if isinstance(further, Mapping) else []
    groups, random, *added = map(options.get, ("groups", "random", "exposure", "offset"))
    texts += [right_side(random, "random")] if random else []
    names = [name for text in texts for name in variables_in(text, columns)]
    factors = [name for name in names if any(is_factor(name, text) for text in texts)]
    factors += [groups] if isinstance(groups, str) else []
    names += [name for name in added if isinstance(name, str)]
    return list(dict.fromkeys(names + factors)), factors
