"""How many clinics of 20 patients detect a fall in risk from about 30% to 20%?"""

from pathlib import Path

import numpy as np
from scipy.special import logit

import mlesim

PATIENTS = 20


def clinics(rng, size):
    clinic = np.repeat(np.arange(size), PATIENTS)
    return {"clinic": clinic, "treated": clinic % 2}


model = mlesim.regression("bernoulli", "y ~ treated", clinics, groups="clinic")
print("| sd between clinics | clinics | 95% Monte Carlo range | size of the test there |")
print("|---|---|---|---|")
for sd in (0.2, 0.4, 0.6):
    theta = {"Intercept": logit(0.3), "treated": logit(0.2) - logit(0.3), "sd[Intercept]": sd}
    found = mlesim.sample_size(model, theta, "treated", power=0.8)
    no_effect = mlesim.simulate(model, theta | {"treated": 0}, n=found.n, replicates=4000)
    size = no_effect.table("power", parameter="treated")["power"].item()
    print(f"| {sd} | {found.n} | {found.interval[0]} to {found.interval[1]} | {size} |")
    print(found.about_failures)
found.plot().savefig(Path(__file__).with_suffix(".png"), dpi=80)
