"""Figures and the HTML report. Matplotlib loads only when one of them is asked for."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["plot", "save"]

if TYPE_CHECKING:
    from mlesim.report.plotting import plot
    from mlesim.report.saving import save


def __getattr__(name: str) -> Any:
    modules = {"plot": "plotting", "save": "saving"}
    if name not in modules:
        raise AttributeError(f"module 'mlesim.report' has no attribute {name!r}")
    return getattr(import_module(f"mlesim.report.{modules[name]}"), name)
