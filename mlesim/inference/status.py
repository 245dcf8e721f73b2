"""How a fit ended."""

from enum import IntEnum


class Status(IntEnum):
    OK = 0
    BOUNDARY = 1
    NO_MLE = 2
    NOT_CONVERGED = 3
    ERROR = 4

    @property
    def label(self) -> str:
        return self.name.lower()

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]


_MEANINGS = {
    Status.OK: "The estimate is an interior maximum of the likelihood.",
    Status.BOUNDARY: (
        "The likelihood is highest at an edge of the domain, or in a limit. An estimate there has "
        "no standard error; use a profile interval."
    ),
    Status.NO_MLE: (
        "The likelihood is unbounded and has no interior maximum, so no estimate exists. Look for "
        "tied or constant values, or fix a parameter. In a model of your own, look also for a "
        "log-density that overflows or loses its digits at these data."
    ),
    Status.NOT_CONVERGED: (
        "The search gave up. Check that the model suits the data, or give the model a `start`."
    ),
    Status.ERROR: "The model's own code raised an exception.",
}
