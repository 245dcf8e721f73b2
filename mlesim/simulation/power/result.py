"""The answer of `sample_size`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mlesim.results import Result, plain
from mlesim.simulation.measures.definitions import size_of_test
from mlesim.simulation.measures.group_means import share_mcse
from mlesim.simulation.power.trials import Tally

if TYPE_CHECKING:
    import pandas as pd


@dataclass(eq=False, repr=False)
class SampleSize(Result):
    """The answer of `sample_size`: `n`, its Monte Carlo `interval`, and the power `curve`."""

    #: The least n with the power, and its 95% Monte Carlo range.
    n: int
    interval: tuple[int, int]
    #: The share of the fits near that n which failed. The power is that of the others.
    failure_rate: float
    parameter: str
    power: float
    level: float
    #: The test and the model, in words.
    subject: str
    seed: int
    tallies: Mapping[int, Tally]

    @property
    def replicates(self) -> int:
        """The samples that the search simulated, over all sizes."""
        return sum(tally.replicates for tally in self.tallies.values())

    @property
    def curve(self) -> pd.DataFrame:
        """The simulated power at each n that was tried."""
        import pandas as pd

        rows = [(n, t.replicates, t.tested, t.rejected) for n, t in sorted(self.tallies.items())]
        n, replicates, used, rejected = np.transpose(rows)
        with np.errstate(all="ignore"):
            power = rejected / used
            mcse = share_mcse(power, used)
        columns = {"n": n, "replicates": replicates, "failed": replicates - used}
        return pd.DataFrame(columns | {"power": power, "mcse": mcse})

    @property
    def title(self) -> str:
        """The answer in a sentence."""
        return (
            f"n = {self.n:,} gives {100 * self.power:g}% power for {self.subject}, at a size of "
            f"{100 * size_of_test(self.level):g}%."
        )

    @property
    def about_failures(self) -> str:
        """A sentence on the fits that failed near `n`, and the power that they leave."""
        if not self.failure_rate:
            return "No fit failed near that n."
        return (
            f"Near n = {self.n:,}, {100 * self.failure_rate:.2g}% of the fits failed, and the "
            "power is that of the others. If a failed fit does not reject, it is "
            f"{100 * self.power * (1 - self.failure_rate):.3g}%."
        )

    def sections(self) -> list[str | pd.DataFrame]:
        low, high = self.interval
        basis = f"Its 95% Monte Carlo range is {low:,} to {high:,}, from {self.replicates:,}"
        return [f"{self.title} {basis} replicates. {self.about_failures}", self.curve.round(4)]

    def to_dict(self) -> dict[str, Any]:
        names = (
            "n",
            "interval",
            "parameter",
            "power",
            "level",
            "failure_rate",
            "replicates",
            "seed",
        )
        summary = {name: getattr(self, name) for name in names}
        return dict(plain(summary | {"curve": self.curve.to_dict("records")}))
