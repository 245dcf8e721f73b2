"""What a model may tell the fitter to save it work. The fitter needs none of it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.distributions.entries import array_name
from mlesim.distributions.links import LinkHints
from mlesim.distributions.parameters import Parameterized
from mlesim.distributions.samples import Samples
from mlesim.distributions.starts import one_at_a_time
from mlesim.distributions.symmetry import Symmetry


class FitHints(Parameterized):
    #: Functions of a data set that give start values, and the exact MLE.
    start: Callable[..., Any] | None = None
    mle: Callable[..., Any] | None = None
    #: True if it is known that a local maximum is the highest; None leaves it to be tested.
    single_peaked: bool | None = None
    link_hints = LinkHints()

    @property
    def is_solved_exactly(self) -> bool:
        """Whether `closed_form` comes from a solver that proves it the highest maximum."""
        return False

    @property
    def has_spikes(self) -> bool:
        """Whether it is known that, on any sample, the likelihood is unbounded at some spike."""
        return False

    def closed_form(self, samples: Samples) -> Floats | None:
        """The exact MLEs, (p, B), if there is a formula."""
        if self.mle is None or self.params != self.declared or self.restrictions:
            return None
        # `mle` knows nothing of weights, so it is exact only if the table is written out in full.
        expanded = samples.expanded()
        return self._evaluate(self.mle, expanded) if expanded.n == samples.total else None

    def first_guess(self, samples: Samples) -> Floats | None:
        """Start values, (p, B), if the model has its own. NaN leaves one to the fitter."""
        function = self.start or self.mle
        if function is None:
            return None
        values = self._evaluate(function, samples.expanded())
        return values[[list(self.declared).index(name) for name in self.params]]

    def candidate_starts(self, samples: Samples) -> Floats | None:
        """Starts, (p, B, K), that lead to the likely rivals of a maximum. NaN marks a gap."""
        return None

    def named_guess(self, samples: Samples) -> dict[str, Floats]:
        """`first_guess` by name, for a combinator to build its own on."""
        guess = self.first_guess(samples)
        if guess is None:
            guess = np.full((len(self.params), samples.count), np.nan)
        return dict(zip(self.params, guess, strict=True))

    def _evaluate(self, function: Callable[..., Any], samples: Samples) -> Floats:
        """`start` or `mle` on each sample, with a row for each declared parameter."""
        flat = self.giving_entries(function)
        return one_at_a_time(lambda k: flat(samples.one(k)), samples.count, list(self.declared))

    def giving_entries(self, function: Callable[..., Any], axes: int = 0) -> Callable[..., Any]:
        """`start` or `mle`, with the arrays in its answer split. One data set has `axes` axes."""
        constants = {*self.constants, *map(array_name, self.constants)}
        names = [name for name in self.arguments_declared if name not in constants]
        if not any("[" in name for name in self.declared):
            return function

        def flat(data: Any, **known: Any) -> Any:
            answer = function(data, **known)
            if not isinstance(answer, Mapping):
                parts = [answer] if len(names) == 1 else answer
                if len(parts) != len(names):
                    return answer
                answer = dict(zip(names, parts, strict=True))
            entries = self.entries(answer, data.shape[:-axes] if axes else ())
            return {name: value for name, value in entries.items() if name not in self.implied}

        return flat

    def lengths(self, samples: Samples) -> Floats | None:
        """A sizeable step, (p, B), for the parameters on the whole line, if the model knows it."""
        return None

    def undetermined(self, samples: Samples) -> Bools | None:
        """The parameters, (p, B), of which a sample says nothing, as of a category it lacks."""
        return None

    def thinned(self, samples: Samples, most: int) -> Samples:
        """A subset of each large sample, on which to look for competing maxima."""
        return samples

    @property
    def symmetry(self) -> Symmetry:
        """How the parameters follow a change of the data's unit or origin."""
        return Symmetry()
