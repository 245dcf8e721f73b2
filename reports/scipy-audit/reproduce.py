"""Show that SciPy's fit is less likely than the parameters that each sample was drawn from.

python reproduce.py [DISTRIBUTION ...]

In cases.csv, `truth` holds the shapes, loc and scale, and `sample` the data.
"""

import csv
import sys
from pathlib import Path

from scipy import stats

with Path(__file__).with_name("cases.csv").open(newline="") as file:
    cases = list(csv.DictReader(file))

known = sorted({case["distribution"] for case in cases})
wanted = sys.argv[1:] or known
if unknown := set(wanted).difference(known):
    sys.exit(f"There is no case for {min(unknown)}; choose from {', '.join(known)}.")

for case in cases:
    if case["distribution"] in wanted:
        distribution = getattr(stats, case["distribution"])
        truth, x = ([float(word) for word in case[key].split()] for key in ("truth", "sample"))
        print(case["distribution"])
        for label, theta in (("true", truth), ("fitted", distribution.fit(x))):
            loglik = distribution.logpdf(x, *theta).sum()
            print(f"  {label:6}  log-likelihood {loglik:10.2f}  at {[float(v) for v in theta]}")
