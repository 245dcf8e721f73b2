"""Time series, given by the distribution of each value given the past."""

from mlesim.distributions.time_series.model import TimeSeriesModel

__all__ = ["TimeSeriesModel"]
