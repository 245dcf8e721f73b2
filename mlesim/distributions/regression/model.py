"""A family in which some parameters follow linear predictors."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.distributions.expectations.base import Expectations
from mlesim.distributions.information.moments import score_distribution
from mlesim.distributions.information.scores import IntegratedScores, ScoreDistribution
from mlesim.distributions.model import Model
from mlesim.distributions.regression import starts
from mlesim.distributions.regression.base import RegressionBase
from mlesim.distributions.regression.design import Design, RegressionSamples
from mlesim.distributions.regression.information import RegressionScores
from mlesim.distributions.regression.likelihood import RegressionLikelihood
from mlesim.distributions.regression.linear import spans
from mlesim.distributions.regression.row_moments import NoQuadrature, RowMoments
from mlesim.distributions.samples import ColumnSamples, Samples
from mlesim.errors import InputError

#: The score's moments come from at most 1,000 samples and 400,000 rows, which this size fills.
_SIMULATED_N = 400


class RegressionModel(RegressionBase):
    # Fitting.

    def likelihood(self, samples: Samples) -> RegressionLikelihood:
        row = self.row.likelihood(self.responses(samples))
        return RegressionLikelihood(row, self.linear(samples), list(self.params.values()))

    @property
    def has_spikes(self) -> bool:
        return self._family.has_spikes

    def undetermined(self, samples: Samples) -> Bools | None:
        predictors = self.linear(samples)
        if all(predictor.null_space is None for predictor in predictors):
            return None
        found = np.zeros((len(self.params), samples.count), dtype=bool)
        places = spans([predictor.size for predictor in predictors])
        for predictor, own in zip(predictors, places, strict=True):
            found[own], level = predictor.undetermined()
            found[places[-1].stop :] |= level
        return found

    def admits(self, samples: Samples) -> Bools:
        try:
            return self.row.admits(self.responses(samples))
        except InputError:
            # A transformed response may be impossible in only some of the samples.
            if not self._tables.reads_another_response(samples):
                raise
        if samples.count == 1:
            return np.zeros(1, dtype=bool)
        halves = slice(samples.count // 2), slice(samples.count // 2, None)
        return np.concatenate([self.admits(samples.take(half)) for half in halves])

    def thinned(self, samples: Samples, most: int) -> Samples:
        return samples.thinned(most) if isinstance(samples, RegressionSamples) else samples

    def _plain(self, samples: Samples) -> ColumnSamples:
        return self.row.as_exact(self.responses(samples))

    def first_guess(self, samples: Samples) -> Floats:
        def pooled_family() -> Model:
            fixed = {k: v for k, v in self.row.fixed.items() if k in self._family.domains}
            return self._family.fix(**fixed).prepared()

        family = self.remembered("family", pooled_family)
        fits = [starts.LeastSquares(one, samples.weights) for one in self.linear(samples)]
        coefficients, rest = starts.first_guess(family, self.links, self._plain(samples), fits)
        return np.vstack(
            [coefficients, *(rest[name] for name in list(self.params)[len(coefficients) :])]
        )

    @property
    def is_solved_exactly(self) -> bool:
        declared = self.declared | self._family.declared
        narrowed = self.restrictions or any(d != declared[k] for k, d in self.params.items())
        has_solver = self.link.solver is not None and len(self.links) == 1
        return bool(has_solver and not narrowed and self._free.any())

    def closed_form(self, samples: Samples) -> Floats | None:
        if not self.is_solved_exactly or self.link.solver is None:
            return None
        (predictor,), values = self.linear(samples), self._plain(samples).values
        theta = np.empty((len(self.params), samples.count))
        weights = np.ones(samples.n) if samples.weights is None else samples.weights
        offsets = np.broadcast_to(predictor.offset, values.shape)
        for row, (y, offset) in enumerate(zip(values, offsets, strict=True)):
            design, upper = predictor.orthonormal(row)
            along, rest = self.link.solver(design, y, offset, weights)
            theta[:, row] = [
                *np.linalg.solve(upper, along),
                *(rest[k] for k in self.params if k in rest),
            ]
        return theta

    def require_solvable(self) -> None:
        """Refuse covariates on a steep end of the support, where a gradient search stalls."""
        row, count = self.row.family, len(self.links)
        is_solved = (self.link.solver and count == 1) or self.link.added
        if row is None or is_solved or row.support.discrete:
            return
        if any(name not in row.fixed for name in row.constants):
            return
        known = self._known(self.design)
        first = row.fix(**{name: known[name][0] for name in row.row_constants})
        centre = np.array([domain.centre for domain in row.params.values()])
        scores = score_distribution(first.prepared(), centre)
        if isinstance(scores, IntegratedScores) and scores.moves_support[:count].any():
            raise InputError(
                f"The covariates would move an end of the support of {self._family.name}, and such "
                "a maximum is found only for uncensored uniform and pareto data with one formula. "
                "Put them on another parameter with on=."
            )

    def lengths(self, samples: Samples) -> Floats:
        rows, lengths = self._rows(samples), np.ones((len(self.params), samples.count))
        # Where each sample has rows of its own, those of the batch must not matter.
        design = rows.design if rows.positions.ndim == 1 else self.design
        steps = np.concatenate([predictor.lengths for predictor in design.predictors])[self._free]
        lengths[: len(steps)] = steps[:, None]
        places = spans([predictor.size for predictor in rows.predictors])
        for link, predictor, own in zip(self.links, rows.predictors, places, strict=True):
            if link.name == "identity" and (link is self.link or link.response):
                y = list(self._plain(samples).columns.values())[link.entry]
                y = link.response.to(y) if link.response else y
                lengths[own] *= starts.residual_spread(y, starts.LeastSquares(predictor))
        return lengths

    # The score's distribution.

    def expectations(self, samples: Samples) -> Expectations | None:
        return self.row.expectations(self.responses(samples), self.linear(samples))

    def integrated_scores(self, theta: Floats, n: int | None) -> ScoreDistribution | None:
        if not (self._free.any() and self.independent_rows):
            return None
        if self.source is None:
            return self._scores(theta, self.design, self.design.shares(n))
        return self.remembered(("random scores", theta.tobytes()), lambda: self._averaged(theta))

    def simulated_scores(self, theta: Floats, n: int) -> ScoreDistribution:
        """With independent rows, a larger n than the design's only repeats its moments."""
        simulate, period = super().simulated_scores, 1 if self.source else self.design.rows
        size = min(n, period * math.ceil(_SIMULATED_N / period)) if self.independent_rows else n
        key = ("simulated scores", theta.tobytes(), size)
        return self.remembered(key, lambda: simulate(theta, size))

    def _averaged(self, theta: Floats) -> ScoreDistribution | None:
        """Over the law of random covariates, for which one large draw stands."""
        source, size = self.source, len(self.coefficients)
        assert source is not None
        design = self.remembered("population", lambda: self.design_for(source.population(size)))
        scores = self._scores(theta, design, np.full(design.rows, 1 / design.rows))
        if scores is not None:
            scores.noise = scores.sampling_error()
        return scores

    def _scores(self, theta: Floats, design: Design, shares: Floats) -> RegressionScores | None:
        def moments() -> RowMoments | None:
            predictors, at = self._split(theta, design)

            def scores_at(etas: Floats, known: Mapping[str, float]) -> ScoreDistribution | None:
                row = self.row.fix(**known).prepared() if known else self.row
                return score_distribution(row, np.r_[etas, at[len(etas) :]])

            try:
                return RowMoments(scores_at, predictors, self._known(design))
            except NoQuadrature:
                return None

        local = self.remembered(("moments", theta.tobytes()), moments)
        predictors = self._in_free_coefficients(design.predictors)
        return None if local is None else RegressionScores(local, predictors, shares)
