"""The Markdown tables for docs/method.md. A run that gave no answer counts against `verify`."""

from collections.abc import Callable, Iterator, Sequence
from statistics import median

from .records import LIMIT_TOLERANCES, Kind
from .runs import Row

Rows = Sequence[Row]
Groups = dict[str, Rows]
Columns = dict[str, Callable[[Rows], object]]

SLOW_SECONDS = 60


def having(row: Row, verdict: str) -> set[str]:
    return {name for name, given in row.get("verdicts", {}).items() if given == verdict}


def unanswered(row: Row) -> bool:
    return row["outcome"] != "finished"


def falsely_violated(row: Row) -> set[str]:
    excused = {"maximum", "invariance"} if row["part"] == "estimators" else set(row["breaks"])
    return having(row, "violated") - excused


def wrongly_holding(row: Row) -> set[str]:
    return having(row, "holds") & set(row["breaks"])


def settled(row: Row) -> bool:
    return not unanswered(row) and not having(row, "inconclusive")


def keeps_limits(row: Row) -> bool:
    lost = having(row, "violated") | having(row, "inconclusive")
    return not unanswered(row) and not lost & LIMIT_TOLERANCES.keys()


def caught(row: Row) -> bool:
    return bool(having(row, "violated"))


def count(condition: Callable[[Row], object]) -> Callable[[Rows], str]:
    return lambda rows: f"{sum(bool(condition(row)) for row in rows):,}"


def share(condition: Callable[[Row], object]) -> Callable[[Rows], str]:
    def cell(rows: Rows) -> str:
        met = sum(bool(condition(row)) for row in rows)
        return f"{met:,} ({met / len(rows):.1%})"

    return cell


def seconds(statistic: Callable[[list[float]], float]) -> Callable[[Rows], str]:
    def cell(rows: Rows) -> str:
        times = [row["seconds"] for row in rows if "seconds" in row]
        return f"{statistic(times):.1f}" if times else ""

    return cell


def sizes(field: str, show: Callable[[float], str]) -> Callable[[Rows], str]:
    """The range of one kind of size over the defects that have it, with the median of several."""

    def cell(rows: Rows) -> str:
        values = sorted({row["name"]: row[field] for row in rows if field in row}.values())
        if len(set(values)) < 2:
            return show(values[0]) if values else ""
        return f"{show(values[0])} to {show(values[-1])}, median {show(median(values))}"

    return cell


EXTENT: Columns = {
    "cases": lambda rows: len({row["name"] for row in rows}),
    "runs": lambda rows: f"{len(rows):,}",
    "no answer": count(unanswered),
}
COST: Columns = {
    "median CPU s": seconds(median),
    "worst CPU s": seconds(max),
    "over a minute": count(lambda row: row.get("seconds", 0) >= SLOW_SECONDS),
}
CORRECT: Columns = {
    "false `violated`": count(falsely_violated),
    "wrong `holds`": count(wrongly_holding),
    "settled": share(settled),
}
EFFICIENT: Columns = {
    "false `violated`": count(falsely_violated),
    "keep all five limits": share(keeps_limits),
}
DEFECTIVE: Columns = {
    "times the tolerance": sizes("multiple", lambda value: f"{value:.3g}"),
    "share of samples": sizes("frequency", lambda value: f"{100 * value:.3g}%"),
    "caught": share(caught),
    "by a property that it breaks": count(lambda row: having(row, "violated") & set(row["breaks"])),
    "`ok`": count(lambda row: row.get("ok")),
    "wrong `holds`": count(wrongly_holding),
}
ALARMS: Columns = {
    "runs": len,
    "mlesim": share(lambda row: falsely_violated(row) if row["part"] != "defects" else caught(row)),
    "significance tests": share(lambda row: row["baselines"]["tests"]),
    "10% tolerance": share(lambda row: row["baselines"]["tolerance"]),
}


def table(title: str, groups: Groups, columns: Columns) -> str:
    """Empty if no group has a row."""
    body = [
        [name, *(str(cell(rows)) for cell in columns.values())]
        for name, rows in groups.items()
        if rows
    ]
    lines = [[title, *columns], ["---", *["---:"] * len(columns)], *body]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if body else ""


def where(rows: Rows, **values: object) -> Rows:
    return [row for row in rows if all(row.get(name) == value for name, value in values.items())]


def by_kind(rows: Rows) -> Groups:
    apart = Kind.ONE_IN_A_THOUSAND
    groups = {kind.value: where(rows, kind=kind) for kind in Kind if kind is not apart}
    counted = [row for group in groups.values() for row in group]
    return groups | {"all of these": counted, apart.value: where(rows, kind=apart)}


def with_baselines(rows: Rows) -> Rows:
    """The verifications that have both baselines' answers on the same case, theta and seed."""

    def key(row: Row) -> tuple[object, ...]:
        return row["part"], row["name"], row["theta_number"], row["seed"]

    answers = {key(row): row for row in where(rows, method="baselines", outcome="finished")}
    verified = where(rows, method="verify")
    return [row | {"baselines": answers[key(row)]} for row in verified if key(row) in answers]


def tables(rows: Rows) -> Iterator[str]:
    verified, compared = where(rows, method="verify"), with_baselines(rows)
    correct = {
        "models from the literature": where(verified, part="models"),
        "built-in families": where(verified, corner=False),
        "built-in families near a degenerate corner": where(verified, corner=True),
    }
    yield table("correct MLEs", correct, EXTENT | CORRECT | COST)
    efficient = {"efficient, but not the MLE": where(verified, part="estimators")}
    yield table("estimators", efficient, EXTENT | EFFICIENT | COST)
    yield table("defects", by_kind(verified), EXTENT | DEFECTIVE | COST)
    # Where a property truly fails, a baseline's alarm is not false.
    sound = {
        part: where(compared, part=part, breaks=[]) for part in ("models", "estimators", "families")
    }
    yield table("false alarms", sound, ALARMS)
    yield table("defects caught", by_kind(compared), ALARMS)


def shortfalls(row: Row) -> list[str]:
    if unanswered(row):
        return [f"{row['method']}: {row['outcome']}"]
    if row["method"] == "baselines":
        return []
    found = [f"wrong `holds` on {name}" for name in sorted(wrongly_holding(row))]
    if row["part"] == "defects":
        found += [] if caught(row) else ["not caught"]
    else:
        found += [f"false `violated` on {name}" for name in sorted(falsely_violated(row))]
        found += [f"{name} inconclusive" for name in sorted(having(row, "inconclusive"))]
    return found + ([f"{row['seconds']:.0f} s"] if row["seconds"] > SLOW_SECONDS else [])


def summary(rows: Rows, details: bool = False) -> str:
    sections = []
    for split in sorted({row["split"] for row in rows}):
        own = where(rows, split=split)
        sections += [f"## {split}", *tables(own)]
        if details:
            lines = [
                f"- {row['name']}, {row['theta']}, seed {row['seed']}: {'; '.join(found)}"
                for row in own
                if (found := shortfalls(row))
            ]
            sections.append("\n".join(sorted(lines)))
    return "\n\n".join(filter(None, sections))
