"""The one list of checks, with causes before their consequences."""

from mlesim.checks.case import Check
from mlesim.checks.consistency import Consistency
from mlesim.checks.coverage import Coverage
from mlesim.checks.efficiency import Efficiency
from mlesim.checks.invariance import Invariance
from mlesim.checks.maximum import Maximum
from mlesim.checks.model import ModelIsSound
from mlesim.checks.normality import Normality
from mlesim.checks.sufficiency import Sufficiency
from mlesim.checks.unbiasedness import Unbiasedness

CHECKS: dict[str, Check] = {
    check.name: check
    for check in (
        ModelIsSound(),
        Maximum(),
        Consistency(),
        Unbiasedness(),
        Efficiency(),
        Normality(),
        Coverage(),
        Invariance(),
        Sufficiency(),
    )
}
