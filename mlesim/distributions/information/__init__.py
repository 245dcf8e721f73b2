"""Fisher information and what follows from it, computed from a model's log-density."""

from mlesim.distributions.information.moments import (
    HasScores,
    ScoreMoments,
    cox_snell,
    cramer_rao,
    information_matrix,
    score_moments,
)

__all__ = [
    "HasScores",
    "ScoreMoments",
    "cox_snell",
    "cramer_rao",
    "information_matrix",
    "score_moments",
]
