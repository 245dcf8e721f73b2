"""What a verification may spend. It is never seconds, so verdicts are the same on any machine."""

from dataclasses import dataclass

MAX_FITS = 40_000
MAX_OBSERVATIONS = 200_000_000


@dataclass
class Budget:
    max_fits: int = MAX_FITS
    max_observations: int = MAX_OBSERVATIONS
    fits: int = 0
    observations: int = 0

    def room(self, n: int) -> int:
        """How many more data sets of size n the estimator may be given."""
        return min(self.max_fits - self.fits, (self.max_observations - self.observations) // n)

    def portion(self, n: int, share: float) -> int:
        """As `room`, but within this share of the whole."""
        whole = min(self.max_fits, self.max_observations // n)
        return min(int(share * whole), self.room(n))

    def spend(self, n: int, count: int) -> None:
        self.fits += count
        self.observations += n * count
