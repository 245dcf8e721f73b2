"""The one definition of a trend: a quantity is shrinking if it halves when n grows 16-fold."""

from mlesim.checks.bands import Band, difference_band

STRIDE = 16
#: Halving over a stride is the rate n^(-1/4), that of the slowest usual remainder: a median's.
DECAY = 0.5


def is_shrinking(now: float, before: float) -> bool:
    """`before` is the value at n / STRIDE."""
    return now < DECAY * before


def persistent_part(now: Band, before: Band, decay: float = DECAY) -> Band:
    """What would be left if all that shrinks went on doing so. It is negative if `is_shrinking`.

    If d(n) = c + s(n) with s(n) = decay s(n / 16), then c = (d(n) - decay d(n / 16)) / (1 - decay).
    """
    return difference_band(now, before.times(decay)).times(1 / (1 - decay))
