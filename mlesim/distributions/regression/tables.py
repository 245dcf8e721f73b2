"""From a user's table to a regression's design and response."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions.domains import Domain, positive, real
from mlesim.distributions.reading import find_column, numeric_column, titled_column
from mlesim.distributions.regression.design import Design, RegressionSamples
from mlesim.distributions.regression.formula import Covariates, Response, as_frame, sides
from mlesim.distributions.rows import ResponseFormat
from mlesim.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Tables:
    response: Response
    covariates: Covariates
    exposure: Any
    offset: Any
    format: ResponseFormat
    #: What the user calls each of the response's columns.
    labels: list[str]
    key: str = ""

    @staticmethod
    def of(
        formula: str,
        data: Any,
        exposure: Any,
        offset: Any,
        *,
        known: list[str],
        format: ResponseFormat,
    ) -> tuple[Tables, Design]:
        """`known` are the columns that give the family its constants."""
        (left, right), frame = sides(formula), as_frame(data)
        response = Response(left, frame.columns)
        labels = format.complete(response.labels, left)
        taken = [*known, *response.variables, *labels]
        taken += [source for source in (exposure, offset) if isinstance(source, str)]
        covariates, matrix = Covariates.of(right, frame, taken)
        tables = Tables(response, covariates, _kept(exposure), _kept(offset), format, labels)
        if both := set(response.variables) & set(covariates.variables):
            raise InputError(
                f"{min(both)} is on both sides of the formula. For data that depend on their own "
                "past, use mlesim.JointModel."
            )
        design = tables.design(frame, matrix)
        key = sha256(
            right.encode() + design.triangle.tobytes() + design.offset.tobytes()
        ).hexdigest()
        return replace(tables, key=key), replace(design, key=key)

    @property
    def named_columns(self) -> list[str]:
        added = [source for source in (self.exposure, self.offset) if isinstance(source, str)]
        return [*self.response.variables, *self.covariates.variables, *added]

    def at_rows(self, kept: Bools) -> Tables:
        exposure, offset = (
            source[kept] if np.shape(source) == kept.shape else source
            for source in (self.exposure, self.offset)
        )
        return replace(self, exposure=exposure, offset=offset)

    def design(self, frame: pd.DataFrame, matrix: Floats | None = None) -> Design:
        offset = _column(frame, "offset", self.offset, real, 0)
        offset += np.log(_column(frame, "exposure", self.exposure, positive, 1))
        outcomes = []
        for name in {*self.response.variables, *self.labels}:
            with suppress(InputError):
                outcomes.append(find_column(frame.columns, name))
        matrix = self.covariates.matrix(frame) if matrix is None else matrix
        return Design.of(
            frame.drop(columns=outcomes).copy(), matrix, self.covariates.names, offset, self.key
        )

    def redesign(self, theirs: Design, own: Design) -> Design:
        """This formula on another regression's rows, which may lack some columns of its own."""
        frame = theirs.frame
        if theirs.rows == own.rows:
            missing = [name for name in own.frame.columns if name not in frame.columns]
            frame = frame.assign(**{str(name): own.frame[name].array for name in missing})
        return self.design(frame)

    def read(self, data: Any) -> RegressionSamples:
        frame = as_frame(data)
        labels = self.format.labels_in(frame, self.labels)
        values = self.response.columns(frame) if labels == self.labels else []
        values += [frame[find_column(frame.columns, label)] for label in labels[len(values) :]]
        columns = self.format.read(labels, [(c, f"Column {c.name!r}") for c in values])
        design = self.design(frame.drop(columns=[c.name for c in values], errors="ignore"))
        return self.samples(columns, design, np.arange(design.rows))

    def samples(
        self, columns: dict[str, Floats], design: Design, positions: Ints
    ) -> RegressionSamples:
        own = tuple(columns) == self.format.layout(self.labels)
        labels = dict(zip(columns, self.labels if own else columns, strict=True))
        return RegressionSamples(columns, design=design, positions=positions, labels=labels)


def _kept(source: Any) -> Any:
    return (
        source
        if source is None or isinstance(source, str)
        else numeric_column(source, "The offset or exposure")
    )


def _column(frame: pd.DataFrame, role: str, source: Any, domain: Domain, default: float) -> Floats:
    if isinstance(source, str):
        return numeric_column(*titled_column(frame, source), domain)
    values = numeric_column(default if source is None else source, role, domain)
    if len(values) not in (1, len(frame)):
        raise InputError(
            f"{role} has {len(values)} values for {len(frame)} rows. Name a column instead."
        )
    return values * np.ones(len(frame))
