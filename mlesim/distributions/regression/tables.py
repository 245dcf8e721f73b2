"""From a user's table to a regression's design and response."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions.domains import Domain, positive, real
from mlesim.distributions.reading import find_column, numeric_column, titled_column
from mlesim.distributions.regression.choosing_links import Linked
from mlesim.distributions.regression.design import Design, RegressionSamples
from mlesim.distributions.regression.formula import (
    Covariates,
    Response,
    as_frame,
    right_side,
    sides,
)
from mlesim.distributions.regression.linear import LinearPredictor
from mlesim.distributions.rows import ResponseFormat
from mlesim.distributions.samples import Samples
from mlesim.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Tables:
    response: Response
    #: The main predictor's, and then those of the further ones.
    covariates: tuple[Covariates, ...]
    #: For each predictor, the names of its design matrix's columns.
    names: tuple[tuple[str, ...], ...]
    #: The main predictor's first columns that are left out: 1 where it has no intercept.
    skipped: int
    #: For each predictor, whether the exposure and the offset are added to it.
    is_main: tuple[bool, ...]
    exposure: Any
    offset: Any
    format: ResponseFormat
    #: What the user calls each of the response's columns.
    labels: list[str]
    key: str = ""

    @staticmethod
    def of(
        formula: str,
        further: Mapping[str, str],
        chosen: Sequence[Linked],
        frame: pd.DataFrame,
        exposure: Any,
        offset: Any,
        *,
        known: list[str],
        format: ResponseFormat,
    ) -> tuple[Tables, Design]:
        """`known` are the columns that give the family its constants."""
        left, right = sides(formula)
        response = Response(left, frame.columns)
        labels = format.complete(response.labels, left)
        taken = [*known, *response.variables, *labels]
        taken += [source for source in (exposure, offset) if isinstance(source, str)]
        has_intercept = chosen[0].link.has_intercept
        # Categories are coded as beside an intercept, even where other parameters stand in for it.
        right = right if has_intercept else f"{right} + 1"
        rights = [right if k.key is None else right_side(further[k.key], k.key) for k in chosen]
        parsed = {text: Covariates.of(text, frame, taken) for text in dict.fromkeys(rights)}
        covariates, matrices = zip(*(parsed[text] for text in rights), strict=True)
        if both := set(response.variables) & {name for c in covariates for name in c.variables}:
            raise InputError(
                f"{min(both)} is on both sides of the formula. For data that depend on their own "
                "past, use mlesim.TimeSeriesModel."
            )
        names = tuple(
            tuple(one.prefix + name for name in own.names)
            for one, own in zip(chosen, covariates, strict=True)
        )
        added = tuple(one.key is None for one in chosen), _kept(exposure), _kept(offset)
        tables = Tables(response, covariates, names, int(not has_intercept), *added, format, labels)
        design = tables.design(frame, matrices)
        digest = sha256(repr(rights).encode())
        for predictor in design.predictors:
            digest.update(predictor.triangle.tobytes() + predictor.offset.tobytes())
        return replace(tables, key=digest.hexdigest()), replace(design, key=digest.hexdigest())

    @property
    def coefficients(self) -> list[tuple[str, ...]]:
        """The names of each predictor's coefficients."""
        return [self.names[0][self.skipped :], *self.names[1:]]

    @property
    def named_columns(self) -> list[str]:
        added = [source for source in (self.exposure, self.offset) if isinstance(source, str)]
        variables = [name for own in self.covariates for name in own.variables]
        return [*self.response.variables, *variables, *added]

    def at_rows(self, kept: Bools) -> Tables:
        exposure, offset = (
            source[kept] if np.shape(source) == kept.shape else source
            for source in (self.exposure, self.offset)
        )
        return replace(self, exposure=exposure, offset=offset)

    def design(self, frame: pd.DataFrame, matrices: Sequence[Floats] | None = None) -> Design:
        """For one data set, whose covariates must not be collinear."""
        matrices = matrices or [own.matrix(frame) for own in self.covariates]
        offsets = self._offsets(frame)
        predictors = list(map(LinearPredictor.of, matrices, self.names, offsets))
        if self.skipped:
            main = matrices[0][:, self.skipped :]
            first = LinearPredictor.of(main, self.coefficients[0], offsets[0])
            predictors[0] = replace(first, has_intercept=False)
        return Design(self._without_response(frame), tuple(predictors), self.key)

    def design_like(self, frame: pd.DataFrame, own: Design) -> Design:
        """For the rows of many data sets, in the coordinates of `own`."""
        matrices = [covariates.matrix(frame) for covariates in self.covariates]
        matrices[0] = matrices[0][:, self.skipped :]
        predictors = map(LinearPredictor.for_rows, own.predictors, matrices, self._offsets(frame))
        return Design(self._without_response(frame), tuple(predictors), self.key)

    def _offsets(self, frame: pd.DataFrame) -> list[Floats]:
        none = added = np.zeros(len(frame))
        if self.offset is not None:
            added = added + _column(frame, "offset", self.offset, real)
        if self.exposure is not None:
            added = added + np.log(_column(frame, "exposure", self.exposure, positive))
        return [added if is_main else none for is_main in self.is_main]

    def _without_response(self, frame: pd.DataFrame) -> pd.DataFrame:
        outcomes = []
        for name in {*self.response.variables, *self.labels}:
            with suppress(InputError):
                outcomes.append(find_column(frame.columns, name))
        return frame.drop(columns=outcomes).copy()

    def redesign(self, theirs: Design, own: Design) -> Design:
        """This formula on another regression's rows, which may lack some columns of its own."""
        frame = theirs.frame
        if theirs.rows == own.rows:
            missing = [name for name in own.frame.columns if name not in frame.columns]
            frame = frame.assign(**{str(name): own.frame[name].array for name in missing})
        return self.design(frame)

    def reads_another_response(self, samples: Samples) -> bool:
        """Whether another regression's samples have the columns for a response other than theirs.

        Otherwise their response serves, whatever it is called.
        """
        if not isinstance(samples, RegressionSamples):
            return False
        theirs = list(samples.labels.values())
        if all(label in theirs for label in self.response.labels):
            return False
        return {*self.response.variables} <= {*theirs, *samples.design.frame.columns}

    def read(self, data: Any) -> RegressionSamples:
        columns, rest = self._response(as_frame(data))
        design = self.design(rest)
        return self.samples(columns, design, np.arange(design.rows))

    def read_stacked(self, frame: pd.DataFrame, count: int, own: Design) -> RegressionSamples:
        """`count` data sets of one size, each below the last."""
        columns, rest = self._response(frame)
        columns = {name: column.reshape(count, -1) for name, column in columns.items()}
        positions = np.arange(len(frame)).reshape(count, -1)
        return self.samples(columns, self.design_like(rest, own), positions)

    def _response(self, frame: pd.DataFrame) -> tuple[dict[str, Floats], pd.DataFrame]:
        """The response, as a batch of one, and the rest of the table."""
        labels = self.format.labels_in(frame, self.labels)
        values = self.response.columns(frame) if labels == self.labels else []
        values += [frame[find_column(frame.columns, label)] for label in labels[len(values) :]]
        columns = self.format.read(labels, [(c, f"Column {c.name!r}") for c in values])
        return columns, frame.drop(columns=[c.name for c in values], errors="ignore")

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


def _column(frame: pd.DataFrame, role: str, source: Any, domain: Domain) -> Floats:
    if isinstance(source, str):
        return numeric_column(*titled_column(frame, source), domain)
    values = numeric_column(source, role, domain)
    if len(values) not in (1, len(frame)):
        raise InputError(
            f"{role} has {len(values)} values for {len(frame)} rows. Name a column instead."
        )
    return values
