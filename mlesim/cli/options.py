"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def text(help: str, metavar: str = "COLUMN") -> object:
    return Option(help=help, metavar=metavar)


ModelName = Annotated[
    str,
    Argument(
        help='A family (see `mlesim models`), a call such as "mixture(normal, normal)", or your '
        "own as FILE.py:NAME."
    ),
]
Theta = Annotated[list[str] | None, Argument(help="The true parameters.", metavar="NAME=VALUE")]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on standard output.")]
Out = Annotated[Path | None, Option(help="Write the report into this folder.", metavar="DIR")]
Seed = Annotated[int, Option(help="The same seed gives the same result.", metavar="N")]
Workers = Annotated[int | None, Option(help="Cores to use; by default, all.", metavar="N")]
Fix = Annotated[
    list[str] | None,
    text("A known parameter or constant: a number, or a column. May be repeated.", "NAME=VALUE"),
]
Formula = Annotated[
    list[str] | None,
    text('Covariates, as "y ~ x". Repeat it for a further parameter, as "zero ~ z".', "FORMULA"),
]
Groups = Annotated[str | None, text("The column of groups that have random effects.")]
Random = Annotated[str | None, text('The random effects, as "1 + x"; by default "1".', "TERMS")]
Regression = Annotated[
    list[str] | None,
    text("A regression's exposure, offset, link or on. May be repeated.", "NAME=VALUE"),
]
Covariates = Annotated[
    str | None, text("To simulate a regression: a data file, or a function to draw rows.", "FILE")
]
Estimator = Annotated[str | None, text("Your function, or another model to fit.", "FILE.py:NAME")]
Method = Annotated[str | None, text("ml (the default), cox_snell, firth or reml.", "NAME")]
Se = Annotated[str | None, text("Standard errors: observed, expected or sandwich.", "NAME")]
Interval = Annotated[str | None, text("Intervals: wald, profile or bootstrap.", "NAME")]
Column = Annotated[
    str | None, text("The column of observations, by name or number; or A,B for vectors.")
]
Event = Annotated[
    str | None,
    text("1 for an event, 0 for a censored time; or say which VALUE is an event.", "COL[=VALUE]"),
]
Left = Annotated[str | None, text("The lower ends of censoring intervals; empty is open.")]
Right = Annotated[str | None, text("The upper ends of censoring intervals; empty is open.")]
Count = Annotated[str | None, text("How many observations each row stands for.")]
Censored = Annotated[bool, Option("--censored", help="Read <0.5 and >100 as censored values.")]
Qualifier = Annotated[str | None, text("A column with the < and > of censored values.")]
Where = Annotated[list[str] | None, text("Use only these rows. May be repeated.", "COLUMN=VALUE")]
SkipMissing = Annotated[bool, Option("--skip-missing", help="Leave out rows with missing values.")]
Sheet = Annotated[str | None, text("The sheet of a workbook.", "NAME")]
Encoding = Annotated[
    str | None, text("A text file's encoding, if not UTF-8, UTF-16 or Windows-1252.", "NAME")
]
Decimal = Annotated[str | None, text("The decimal mark, where the file leaves it open.", ".|,")]
