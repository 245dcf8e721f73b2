"""Audit estimators of five libraries, and write the report in library-audit/.

    python reports/library_audit.py            # the rows that have no result yet
    python reports/library_audit.py ols cox    # these rows again
    python reports/library_audit.py all        # every row again, in about ten minutes

It needs statsmodels, lifelines, scikit-learn, arch and iminuit, which mlesim itself does not.
"""

import ast
import inspect
import json
import runpy
import sys
import textwrap
import warnings
from importlib.metadata import version
from pathlib import Path

import library_cases
from audit_report import table, write_report
from library_cases import CASES

import mlesim

FOLDER = Path(__file__).with_name("library-audit")
USUAL = {"max_fits": 1500, "min_n": 20, "max_n": 6400}
CONFIRMATIONS = {f.__name__: f for f in runpy.run_path(str(FOLDER / "reproduce.py"))["FAULTS"]}

INTRODUCTION = """\
# An audit of statsmodels, lifelines, scikit-learn, arch and iminuit

Made by `python reports/library_audit.py`, with {versions}.

Each row is one call of `mlesim.verify`, at one theta and with the library's defaults, except as its
name says. Samples have 20 to 6,400 rows, unless its budget in
[library_cases.py](../library_cases.py) says otherwise. A verdict links to its full reasons.

- **holds**: every property that applies holds. An estimator with no standard errors has no
  `coverage` to check.
- **maximum holds**: only `maximum` was checked, since each call is slow.
- **inconclusive**: the budget was too small to settle that property, and no fault was seen.
- **calls** are the data sets that the library was given. So few cannot exclude a rare fault.
- **glue** counts the lines for the model, theta and the estimator, with the functions they call.

[How to check a library](../../docs/howto/check-a-library.md) shows the steps.
"""
FAULTS = """\
## The faults

[reproduce.py](reproduce.py) confirms each on data of its own, and does not import mlesim.
"""
#: For each row with a fault, what the library's own documentation promises.
PROMISES = {
    "negative_binomial_small": (
        "`fit` says that it fits by maximum likelihood, and that it warns if it has not converged. "
        "Here it gives no warning. It searches in log alpha, where the likelihood is level far "
        "below its peak, so the gradient there passes for 0. Other `start_params` mend it."
    ),
    "negative_binomial_p": (
        "No promise is broken, since it warns. In the witness the counts are nearly Poisson, and "
        "by default it searches in alpha itself, whose edge at 0 is then near."
    ),
    "zero_inflated_poisson": (
        "`hessian` is documented as the second derivative of the log-likelihood. It leaves out the "
        "terms that join the inflation to the counts, so the default standard errors are too "
        "small. The estimates are right."
    ),
    "zero_inflated_negative_binomial": (
        "No promise is broken: `fit` stops after its documented 35 iterations at most, and it "
        "warns. The row shows only that the defaults often fail on four parameters and 20 rows."
    ),
    "gaussian_mixture": (
        "It does what it documents: EM stops when an iteration gains less than `tol=1e-3` for each "
        "observation, and it promises no global maximum. But that rule does not tighten as n "
        "grows, so where components overlap, the estimate stays near its k-means start and is not "
        "consistent. A smaller `tol` mends that."
    ),
}


def result_of(name: str) -> Path:
    return FOLDER / "results" / f"{name}.json"


def audit(name: str) -> dict:
    library, _, function, budget = CASES[name]
    model, theta, estimator, *objective = function()
    options = USUAL | budget | {"objective": next(iter(objective), None)}
    check = mlesim.verify(model, theta, estimator=estimator, workers=1, **options)
    findings = {
        f.name: {"verdict": f.verdict.value, "cause": check.cause_of(f).name, "reason": f.reason}
        for f in check.ranked
        if f.gating
    }
    return {"version": version(library), "calls": check.fits, "findings": findings}


def glue(function) -> int:
    """The lines of its body, and of the functions of library_cases.py that it calls."""
    source = inspect.getsource(function)
    definition = ast.parse(source).body[0]
    body = definition.body[bool(ast.get_docstring(definition)) :]
    lines = sum(bool(line.strip()) for line in source.splitlines()[body[0].lineno - 1 :])
    names = {node.id for part in body for node in ast.walk(part) if isinstance(node, ast.Name)}
    called = [vars(library_cases).get(name) for name in names]
    return lines + sum(
        glue(f) for f in called if inspect.isfunction(f) and f.__module__ == function.__module__
    )


def causes(findings: dict, verdict: str) -> list[str]:
    return [k for k, f in findings.items() if f["verdict"] == verdict and f["cause"] == k]


def outcome(findings: dict) -> str:
    """The causes of what did not hold, and a count of their consequences."""
    failed = [k for k, f in findings.items() if f["verdict"] in ("violated", "inconclusive")]
    if not failed:
        return "holds" if len(findings) > 1 else f"{next(iter(findings))} holds"
    parts = [
        f"{word}: {', '.join(found)}"
        for verdict, word in (("violated", "**violated**"), ("inconclusive", "inconclusive"))
        if (found := causes(findings, verdict))
    ]
    consequences = [name for name in failed if findings[name]["cause"] != name]
    return "; ".join(parts) + f", and so {', '.join(consequences)}" * bool(consequences)


def fault(name: str, findings: dict) -> list[str]:
    library, title, *_ = CASES[name]
    shown = [*causes(findings, "violated"), "consistency"]
    reasons = [
        findings[k]["reason"] for k in shown if findings.get(k, {}).get("verdict") == "violated"
    ]
    found = " ".join(
        reason.removesuffix(" The sample is this finding's `witness.sample`.") for reason in reasons
    )
    paragraphs = [
        f"**Found.** {found}",
        f"**Confirmed** by `python reproduce.py {name}`. {CONFIRMATIONS[name]()}",
        f"**The documentation.** {PROMISES[name]}",
    ]
    wrapped = (textwrap.fill(text, 100, break_on_hyphens=False) for text in paragraphs)
    return [f"### {library}: {title}", *wrapped]


def report() -> None:
    results = {name: json.loads(result_of(name).read_text()) for name in CASES}
    rows = [
        (
            library,
            title,
            f"[{outcome(found['findings'])}](results/{name}.json)",
            f"{found['calls']:,}",
            glue(function),
        )
        for (name, (library, title, function, _)), found in zip(
            CASES.items(), results.values(), strict=True
        )
    ]
    faulty = [name for name, found in results.items() if causes(found["findings"], "violated")]
    versions = {f"{CASES[name][0]} {found['version']}": None for name, found in results.items()}
    write_report(
        FOLDER,
        INTRODUCTION.format(versions=", ".join(versions)),
        f"**{len(faulty)} of {len(rows)} rows show a violation.**",
        table(["library", "estimator", "verdict", "calls", "glue"], rows),
        FAULTS,
        *(block for name in faulty for block in fault(name, results[name]["findings"])),
    )


if __name__ == "__main__":
    wanted = list(CASES) if sys.argv[1:] == ["all"] else sys.argv[1:]
    if unknown := set(wanted).difference(CASES):
        sys.exit(f"There is no row {min(unknown)}; choose from {', '.join(CASES)}.")
    with warnings.catch_warnings(action="ignore"):
        for name in CASES:
            if name in wanted or not result_of(name).exists():
                result_of(name).write_text(json.dumps(found := audit(name), indent=1) + "\n")
                print(f"{name}: {outcome(found['findings'])}", flush=True)
        report()
