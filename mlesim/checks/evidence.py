"""What the checks measured, ready to draw."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlesim.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Curve:
    """One measure of one estimated quantity along the ladder of n, with its confidence band.

    The first curve that a limit property gives for a name is its main one. The measures are

    - unbiasedness: `bias`, in the quantity's own units, with Cox and Snell's value as `theory`;
    - efficiency: `excess_variance`, which is judged, and `variance_ratio`, both over the bound;
    - normality: `distance`, and `joint_distance` for all the parameters together;
    - consistency: `spread` (the 90% quantile of the absolute error, with the fitted power of n as
      `theory`), `median`, `failures`, and an `exceedance` for each of a few distances;
    - coverage: `coverage`.
    """

    measure: str
    #: A parameter or derived quantity; empty if the measure belongs to the whole fit.
    name: str
    label: str
    n: Ints
    replicates: Ints
    value: Floats
    lower: Floats
    upper: Floats
    #: Where theory sends the value, and how far from there it may end; None if it is not judged.
    target: float = 0.0
    tolerance: float | None = None
    theory: Floats | None = None
    theory_label: str = ""

    @staticmethod
    def of(
        measure: str,
        name: str,
        label: str,
        bands: Mapping[int, tuple[float, float, float]],
        counts: Mapping[int, int],
        **extras: Any,
    ) -> "Curve":
        """From a (value, lower, upper) and a number of replicates for each n."""
        value, lower, upper = np.array(list(bands.values())).T
        sizes, replicates = np.array(list(bands)), np.array([counts[n] for n in bands])
        return Curve(measure, name, label, sizes, replicates, value, lower, upper, **extras)


@dataclass(frozen=True, eq=False)
class Errors:
    """The errors of the successful fits at one n, wrapped where the quantity is an angle."""

    name: str
    n: int
    true: float
    errors: Floats
    #: The errors' own standard deviation, and the Cramér-Rao one (NaN if there is no bound).
    sd: float
    bound_sd: float


#: The curves by property, and the errors at each n.
Evidence = tuple[dict[str, tuple[Curve, ...]], tuple[Errors, ...]]


@dataclass(frozen=True, eq=False)
class Refits:
    """One new coordinate g, sample by sample: g(estimate) and the maximum found afresh in g."""

    label: str
    transformed: Floats
    refitted: Floats
    #: How much higher the log-likelihood of the fresh fit is.
    gain: Floats


@dataclass(frozen=True, eq=False)
class MatchedCurves:
    """The log-likelihoods of two samples with the same estimate, along one parameter.

    Each is 0 at the estimate, so the curves coincide if the likelihoods are proportional.
    """

    name: str
    estimate: float
    values: Floats
    first: Floats
    second: Floats
    discrete: bool = False


@dataclass(frozen=True, eq=False)
class Witness:
    """A data set on which an exact property fails."""

    sample: Any
    estimate: Mapping[str, float]
    #: A more likely theta, and by how much its log-likelihood is higher.
    better: Mapping[str, float] | None = None
    gain: float | None = None
    #: For sufficiency, the other sample with the same estimate.
    twin: Any = None
    #: What the estimator would have reported at `better`, under the names of `estimate`.
    better_estimate: Mapping[str, float] | None = None
