"""How often `verify` is wrong, beside two usual practices. From the project's root:

    python -m benchmarks.calibration run results.jsonl
    python -m benchmarks.calibration summary results.jsonl

`run` goes on from where the file ends, so begin a new file after any change to mlesim.
"""

import argparse
import os
from pathlib import Path

from .any_truth import CASES
from .corpus import MODULES
from .execution import complete, read_rows
from .runs import PARTS, planned_runs
from .summary import SLOW_SECONDS, summary

SPLITS = [*MODULES, *CASES]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.calibration",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="append the results that the file lacks")
    run.add_argument("results", type=Path, help="a file of JSON lines")
    run.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    run.add_argument("--splits", nargs="+", choices=SPLITS, default=SPLITS)
    run.add_argument("--names", nargs="+", default=[""], help="only names with one of these texts")
    run.add_argument("--seeds", type=int, default=6, help="for each case and theta")
    run.add_argument("--first-seed", type=int, default=1)
    run.add_argument("--workers", type=int, default=os.cpu_count())
    run.add_argument("--cpu-limit", type=float, default=2 * SLOW_SECONDS, help="seconds for a run")
    run.add_argument("--no-baselines", action="store_true", help="they run once for each case")
    run.add_argument(
        "--quicker-than", type=float, help="only cases whose runs in the file took fewer seconds"
    )
    tables = commands.add_parser("summary", help="print the tables for docs/method.md")
    tables.add_argument("results", type=Path)
    tables.add_argument("--details", action="store_true", help="list each run that fell short")
    return parser


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    if options.command == "summary":
        print(summary(read_rows(options.results), options.details))
        return
    if min(options.seeds, options.workers, options.cpu_limit) <= 0:
        parser.error("--seeds, --workers and --cpu-limit must be positive")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    runs = [
        run
        for run in planned_runs(options.parts, seeds, not options.no_baselines)
        if run.split in options.splits
        and any(text.lower() in run.name.lower() for text in options.names)
    ]
    if options.quicker_than is not None:
        rows = [row for row in read_rows(options.results) if row["method"] == "verify"]
        slow = {row["name"] for row in rows if row["seconds"] >= options.quicker_than}
        runs = [run for run in runs if run.name not in slow]
    if not runs:
        parser.error("no case matches --parts, --splits and --names")
    complete(runs, options.results, options.workers, options.cpu_limit)


if __name__ == "__main__":
    main()
