"""The one list of checks, with causes before their consequences."""

from mlesim.checks.asymptotic.consistency import Consistency
from mlesim.checks.asymptotic.coverage import Coverage
from mlesim.checks.asymptotic.efficiency import Efficiency
from mlesim.checks.asymptotic.normality import Normality
from mlesim.checks.asymptotic.unbiasedness import Unbiasedness
from mlesim.checks.case import Check
from mlesim.checks.exact.invariance_check import Invariance
from mlesim.checks.exact.maximum import Maximum
from mlesim.checks.exact.model import ModelIsSound
from mlesim.checks.exact.sufficiency import Sufficiency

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
