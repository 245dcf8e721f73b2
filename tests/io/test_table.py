import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlesim import InputError
from mlesim.io import Selection, grid, read_observations, read_table

HOURS = [12.5, 1234.75, 0.25, 2500.0]


@pytest.fixture
def read(tmp_path):
    def read(content, *, decimal=None, sheet=None, encoding=None, **options):
        path = tmp_path / "data.csv"
        if isinstance(content, dict):
            book = openpyxl.Workbook()
            book.remove(book.active)
            for name, rows in content.items():
                page = book.create_sheet(name)
                for row in rows:
                    page.append(row)
            book.save(path)
        elif isinstance(content, pd.DataFrame):
            content.to_parquet(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        selection = Selection(**options)
        form = {"decimal": decimal, "sheet": sheet, "encoding": encoding}
        table = read_table(path, **form, numeric_names=selection.numeric_names)
        return read_observations(table, selection)

    return read


def values(observations):
    return observations.frame.iloc[:, 0].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "12.5\n1234.75\n0.25\n2500",
        "hours\r12.5\r1234.75\r0.25\r2500\r\r\r",
        "time in hours\n12,5\n1234,75\n0,25\n2500\n",
        "12,5\n1234,75\n0,25\n2500\n",
        "hours\n12,50\n1234,75\n0,25\n2500,00\n",
        'hours\n"12,5"\n"1.234,75"\n"0,25"\n2.500\n',
        "hours\n12.5\n1,234.75\n0.25\n2,500\n",
        "hours\n12,5\n1 234,75\n0,25\n2\u00a0500\n",
        "hours\n1.25E1\n\uff11\uff12\uff13\uff14.75\n.25\n+2500.\n",
        '2024 tests, rig 3\n""\nhours\n12.5\n1234.75\n0.25\n2500\n',
        "hours\n(h)\n12.5\n1234.75\n0.25\n2500\n\nMeasured by the lab\n",
        "12.5, 1234.75, 0.25, 2500\n",
        "12.5 1234.75 0.25 2500",
        "sep=,\nhours\n12.5\n1234.75\n0.25\n2500\n",
        ";hours\n1;12,5\n2;1234,75\n3;0,25\n4;2500\n;;\n",
        ",hours\n0,12.5\n1,1234.75\n2,0.25\n3,2500\n",
        "site\thours\nA\t12,5\nB, east\t1234,75\nC\t0,25\nD\t2500\n",
        "Voltage,34\n\nsite,hours\n,[h]\nA,12.5\nB,1234.75\nC,0.25\nD,2500\n\nSource:,the lab\n",
        "sep=;\nsite;hours\nA;12.5\nB;1234.75\nC;0.25\nD;2500\n",
        "site   hours\nA       12.5\nB    1234.75\nC       0.25\nD       2500\n",
        "| site | hours |\n|---|--:|\n| A | 12.5 |\n| B | 1234.75 |\n| C | 0.25 |\n| D | 2500 |\n",
        '```csv\nsite,hours\n"A\nB",12.5\nM5" bolt,1234.75\nC,0.25\nD,2500\n```\n',
        "site,hours\nZ\u00fcrich,12.5\nB,1234.75\nC,0.25\nD,2500\n",
    ],
)
def test_a_typed_file_reads_as_the_clean_one(read, text):
    assert values(read(text)) == HOURS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_encodings(read, encoding):
    text = "Nr\t Gr\u00f6\u00dfe \r\n7\t12,5\r\n9\t1234,75\r\n3\t0,25\r\n1\t2500\r\n"
    assert values(read(text.encode(encoding), column="gr\u00f6\u00dfe")) == HOURS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("hours\n", "no rows of numbers"),
        ("hours\n1,234\n2,500\n", "Row 2, column 'hours' holds '1,234'.*1.234 or 1234.*--decimal"),
        ("hours\n850\n1.200\n2.500\n", "Row 3.*1.200 or 1200"),
        ("a;hours\nx;1.234\ny;2.500\n", "Row 2.*--decimal"),
        ("12,5\n3,25\n", "Row 1 holds '12,5'.*one number or two columns"),
        ("Life, hours\n12,5\n3,25\n", "Row 2 holds '12,5'.*one number or two columns"),
        ("site,hours\nA,12\nB,3,5\n", "Row 3 has 3 fields.*row 1 has 2"),
        ('site,hours\nA,1\n"B,2\nC,3\n', "Line 3 has a stray quote"),
        ("hours\nn/a\n1\n2\n", "Row 2, column 'hours' holds 'n/a'.*missing"),
        ('hours\n1\n""\n2\n', "Row 3, column 'hours' is empty"),
        ("site,hours\nA,1\nB,\nC,2\n", "Row 3, column 'hours' is empty.*--skip-missing"),
        ("<5\n7\n9\n", "Row 1.*'<5', which is only a bound.*--censored"),
        ("hours\n7\n9\nbroken\n", "Row 4.*'broken'"),
        ("hours\n7\n10\u00b2\n9\n", "Row 3.*not a number"),
        ("hours\n7\n1e999\n9\n", "Row 3.*not finite"),
        ("hours\n7\n1,23,4\n9\n", "Row 3.*not a number"),
        ("hours\n12.5\n1234.75\n0.25\n2500\n3747.5\n", "Row 6.*sum of the rows above"),
        ("hours\n1\n2\n4\n6\n\n3.25\n", "Row 7.*mean of the rows above"),
        ("a,b\n1.5,2\n3,4\n", "the columns 'a', 'b', of which 'b' would go unused"),
        ("unit,hours\na,1.5\nb,2.5\nc,4.5\nAverage life,2.83\n", "Row 5.*mean of the rows"),
        ("unit,hours\nS1,1.5\nS2,2.5\nS3,4.5\nMax,4.5\nSumme,8.5\n", "Row 6.*sum of the rows"),
        ("site,hours\nOslo,1.5\nBern,2.5\nRiga,4.5\n\nMean,2.83\nSD,1.53\n", "Row 6.*mean of"),
        ("lead\nND\n1.2\n3.4\n", "Row 2, column 'lead' holds 'ND'"),
        ("lead\n<LOD\n1.2\n3.4\n", "Row 2, column 'lead' holds '<LOD'"),
        ("<LOD\n1.2\n3.4\n", "Row 1.* holds '<LOD'"),
        ("Survey\n\nlead\ntrace\n1.2\n3.4\n", "Row 4, column 'lead' holds 'trace'"),
        ("lead\n\nND\n\n1.2\n\n3.4\n", "Row 3, column 'lead' holds 'ND'"),
        ("lead\n1.2\n3.4\n\nND\n", "Row 5, column 'lead' holds 'ND'"),
        ("site,lead\nA,ND\nB,1.2\nC,3.4\n", "Row 2, column 'lead' holds 'ND'"),
        ("site,lead\nA,1.2\n\nB,ND\nC,3.4\nD,5\n", "Row 4, column 'lead' holds 'ND'"),
        ("site,lead\nA,1.2\nB,3.4\n\nC,ND\n", "Row 5, column 'lead' holds 'ND'"),
        ("2020\n1.2\n3.4\n5.1\n", "Row 1 holds 2020.*--column 2020"),
        ({"data": [["34"], [12], [15], [11]]}, "Row 1 holds 34.*--column 34"),
        (b"PK\x03\x04 cut short", "cannot be read as a workbook"),
    ],
)
def test_what_is_unclear_is_refused_with_its_place(read, text, message):
    with pytest.raises(InputError, match=f"data.csv: .*{message}"):
        read(text)


def test_a_decimal_mark_settles_two_readings(read):
    assert values(read("hours\n1,234\n2,500\n", decimal=",")) == [1.234, 2.5]
    assert values(read("hours\n1,234\n2,500\n", decimal=".")) == [1234, 2500]
    assert values(read("12,5\n3,25\n", decimal=",")) == [12.5, 3.25]
    assert values(read("12,5\n3,25\n", decimal=".", column="2")) == [5, 25]
    assert values(read("x\n1.234\n2.500\n")) == [1.234, 2.5]
    assert values(read("x;y\n1.234;0,5\n2.500;1\n", column="x")) == [1234, 2500]


def test_a_column_of_truth_values(read):
    assert values(read("TRUE\nFALSE\nTRUE\n")) == values(read("ill\nyes\nNo\nyes\n")) == [1, 0, 1]


def test_counts_that_add_up_by_chance_are_observations(read):
    assert values(read("cases\n2\n4\n1\n5\n\n3\n")) == [2, 4, 1, 5, 3]
    assert values(read("z\n1.2\n-0.7\n0.4\n-0.3\n0.6\n")) == [1.2, -0.7, 0.4, -0.3, 0.6]
    assert values(read("cases\n1\n0\n1\n1\n1\n4\n")) == [1, 0, 1, 1, 1, 4]


@pytest.mark.parametrize(
    "numbers", [[0.0625, 0.03125, 0, 0.03125, 0.03125], [10000, 30000, 15000, 25000, 20000]]
)
def test_a_repeated_or_round_value_may_equal_the_mean(read, numbers):
    assert values(read("\n".join(["x", *map(str, numbers)]))) == numbers


def test_whatever_is_left_out_is_named(read):
    observations = read("My rig\nhours\n1.5\n\nNA\n2\n", column="hours", skip_missing=True)
    assert values(observations) == [1.5, 2]
    notes = " ".join(observations.notes)
    assert "Row 1 ('My rig')" in notes
    assert "empty in column 'hours': row 4" in notes
    assert "missing value: row 5" in notes


def test_a_word_below_the_named_header_is_no_new_header(read):
    with pytest.raises(InputError, match="Row 2, column 'hours' holds 'broken'"):
        read("hours\nbroken\n1\n2\n", column="hours")


@pytest.mark.parametrize(
    ("cells", "event"),
    [
        ("1 0 1", "e"),
        ("TRUE FALSE TRUE", "e"),
        ("yes No YES", "E"),
        ("T F T", "e=T"),
        ("F S F", "e=F"),
        ("2 1 2", "e=2"),
        ("broke ok Broke", "e=broke"),
    ],
)
def test_event_columns(read, cells, event):
    rows = [f"{time},{cell}" for time, cell in zip([5, 7, 9], cells.split(), strict=True)]
    observations = read("\n".join(["t,e", *rows]), event=event)
    assert observations.censored
    assert observations.frame.to_dict("list") == {"time": [5, 7, 9], "event": [1, 0, 1]}


@pytest.mark.parametrize(
    ("text", "event", "message"),
    [
        ("t,e\n5,1\n7,2\n", "e", "Row 3, column 'e' holds '2'.*--event 'e=VALUE'"),
        ("t,e\n5,F\n7,F\n", "e", "holds 'F'.*--event 'e=VALUE'"),
        ("t,e\n5,T\n7,F\n", "e", "holds 'T'.*--event 'e=VALUE'"),
        ("t,e\n5,1\n7,\n", "e=1", "Row 3, column 'e' is empty"),
        ("t,e\n5,1\n7,2\n", "e=3", "No row has '3'"),
        ("t,censored\n5,1\n7,0\n", "censored", "1 may mean an event or a censored time"),
    ],
)
def test_unclear_events_are_refused(read, text, event, message):
    with pytest.raises(InputError, match=message):
        read(text, event=event)


def test_open_ends(read):
    frame = read("Left,Right\n20,\n20,30\n,5\nNA,7\n9,Inf\n").frame
    expected = [[20, np.nan], [20, 30], [np.nan, 5], [np.nan, 7], [9, np.inf]]
    np.testing.assert_array_equal(frame, expected)
    with pytest.raises(InputError, match="Row 3, column 'right' holds '#DIV/0!'"):
        read({"data": [["left", "right"], [1, 2], [3, "#DIV/0!"], [4, 5]]})


def test_rows_are_filtered_and_keep_their_numbers(read):
    text = "time,kV,years\n1.5,26,1\n2.5,34.0,2\nbad,26,3\n3.5,34,5\n"
    frame = read(text, where=[("kv", "34")], known=["years"]).frame
    assert frame.to_dict() == {"time": {3: 2.5, 5: 3.5}, "years": {3: 2, 5: 5}}
    with pytest.raises(InputError, match="Row 3, column 'kV' is empty"):
        read("time,kV\n1.5,34\n2.5,\n", where=[("kV", "34")])


def test_workbooks(read):
    rows = [[], [None, "Rig 3"], [], [None, "hours"], *([None, x] for x in [1.234, 850, "0,5", 9])]
    assert values(read({"notes": [["Made in", 2024]], "data": rows})) == [1.234, 850, 0.5, 9]
    with pytest.raises(InputError, match="--sheet"):
        read({"a": rows, "b": rows})
    assert values(read({"a": rows, "b": [[1], [5], [2]]}, sheet="B")) == [1, 5, 2]


def test_parquet_and_labels(tmp_path):
    frame = pd.DataFrame({"method": ["mean", "NA", "mean"], "n": [5, 5, 9], "b": [1.234, None, 3]})
    frame.to_parquet(tmp_path / "results.parquet")
    table = read_table(tmp_path / "results.parquet")
    assert table.labels(table.find("method")).tolist() == ["mean", "NA", "mean"]
    assert table.labels(table.find("n")).tolist() == [5, 5, 9]
    np.testing.assert_array_equal(table.numbers(table.find("b"), gaps=True), frame["b"])


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(grid, "MAX_BYTES", 5)
    with pytest.raises(InputError, match="the limit"):
        read("1\n2\n3\n4\n")


@settings(max_examples=150)
@given(
    numbers=st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
    style=st.sampled_from(["{!r}", "{:.2f}", "{:,.1f}", "{:.6e}"]),
    title=st.booleans(),
    labels=st.booleans(),
)
def test_any_spreadsheet_export_reads_back(
    tmp_path_factory, numbers, separator, mark, style, title, labels
):
    written = [style.format(number) for number in numbers]
    local = [x.translate(str.maketrans(".,", ",.")) if mark == "," else x for x in written]
    rows = [["Results, week 3"], []] * title + [["site"] * labels + ["value"] + ["other"] * labels]
    rows += [["a b"] * labels + [cell] + [local[0]] * labels for cell in local]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    path = tmp_path_factory.mktemp("export") / "data.csv"
    path.write_text(text.getvalue(), newline="")
    try:
        found = values(read_observations(read_table(path), Selection("value")))
    except InputError as error:
        assert "which may" in str(error)
    else:
        assert found == [float(x.replace(",", "")) for x in written]


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("# hours volts\n1.5 10\n2.5 20\n4.5 40\n", "hours"),
        ("# volts hours\n10 1.5\n20 2.5\n40 4.5\n", "hours"),
        ('"hours" "volts"\n"1" 1.5 10\n"2" 2.5 20\n"7" 4.5 40\n', "hours"),
        ('"volts"\t"hours"\n"a"\t10\t1.5\n"b"\t20\t2.5\n"c"\t40\t4.5\n', "hours"),
        ("Rig 3,week 4\nunit,hours\na,1.5\nb,2.5\nc,4.5\n", "hours"),
        ("Tests on rig 3\nunit,hours\na,1.5\nb,2.5\nc,4.5\n", None),
        ("# Tests on rig 3\nhours\n1.5\n2.5\n4.5\n", None),
        ("day,hours\n2024-01-05,1.5\n2024-01-06,2.5\n2024-01-09,4.5\n", None),
        ("2020\n1.5\n2.5\n4.5\n", "2020"),
        ("Voltage,34\n\n1,1.5\n2,2.5\n3,4.5\n", "2"),
        (",0\n0,1.5\n1,2.5\n2,4.5\n", None),
        ("2023,2024\n0.5,1.5\n0.7,2.5\n0.9,4.5\n", "2024"),
        ("34 kV\n1.5\n2.5\n4.5\n", "34 kV"),
        ("30 kV,34 kV\n7,1.5\n8,2.5\n9,4.5\n", "34 kV"),
    ],
)
def test_headers_and_summaries_are_no_observations(read, text, column):
    assert values(read(text, column=column)) == [1.5, 2.5, 4.5]


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("deaths,frequency\n0,109\n1,65\n2,22\n3,3\n4,1\n", None, "'frequency' would go unused"),
        ("0\n1.5\n2.5\n4.5\n", None, "data or names"),
        ("34 kV\n1.5\n2.5\n4.5\n", None, "--column"),
        ("run time volts\n1.5 10\n2.5 20\n4.5 40\n", "time", "no column 'time'"),
        ("unit,hours\na,\nb,2.5\nc,4.5\n", None, "Row 2.*missing"),
    ],
)
def test_what_has_two_readings_is_refused(read, text, column, message):
    with pytest.raises(InputError, match=message):
        read(text, column=column)


@pytest.mark.parametrize(
    ("text", "proposal"),
    [
        (
            "time,event,count\n12,1,1\n34,1,2\n80,0,45\n",
            "--column time --event event --count count",
        ),
        ("defects per unit,n\n0,112\n1,96\n2,21\n", "--column 'defects per unit' --count n"),
        ("0;112\n1;96\n2;21\n", "--column 'column 1' --count 'column 2'"),
        (",count\n0,112\n1,96\n2,21\n", "--column 'column 1' --count count"),
        ("hours,\n12.5,3\n7.5,45\n9.5,1\n", "--column hours --count 'column 2'"),
        ("hours,state\n120,F\n340,F\n515,S\n", "--column hours --event state=VALUE"),
        ("sign,result\n<,0.5\n,1.2\n,3.4\n", "--column result --qualifier sign"),
        ("depth,lead\n1.5,<0.5\n2.5,<0.2\n0.7,<0.1\n", "--column lead --censored"),
        ("left,right,units\n1,2,5\n2,3,7\n3,,9\n", "--left left --right right --count units"),
        ("age,people\n0-9,12\n10-19,31\n20-29,25\n", "--column people"),
        ("unit,hours\n1,2.5\n2,3.5\n3,1.25\n", "--column hours"),
        ("hours,note\n2.5,\n3.5,still running\n1.25,\n", "--column hours"),
    ],
)
def test_no_column_goes_unused_unless_the_columns_are_named(read, text, proposal):
    with pytest.raises(InputError, match="would go unused") as refusal:
        read(text)
    assert proposal in str(refusal.value).splitlines()[-1]


def test_columns_beside_the_named_ones_are_listed(read):
    assert "Not used: 'state'." in read("hours,state\n1,F\n2,F\n", column="hours").notes


def test_counts(read):
    observations = read("x,n\n0,3\nmore,0\n2,1e9\n", count="n")
    assert (values(observations), observations.counts.tolist()) == ([0, 2], [3, 1e9])
    for cell in ("-1", "0.5", ""):
        with pytest.raises(InputError, match="Row 3, column 'n'"):
            read(f"x,n\n0,3\n1,{cell}\n", count="n")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("lead\n<0.5\n1.2\n>100\n", {"censored": True}),
        ("lead\n< 0,5\n1,2\n\u2265100\n", {"censored": True}),
        ("sign;lead\n<;0,5\n;1,2\n>;100\n", {"qualifier": "sign"}),
        ({"data": [["lead"], ["<0.5"], [1.2], [">100"]]}, {"censored": True}),
    ],
)
def test_bounds_are_censored_values_on_request(read, text, options):
    expected = [[np.nan, 0.5], [1.2, 1.2], [100, np.nan]]
    np.testing.assert_allclose(read(text, **options).frame, expected, rtol=1e-15)


def test_parquet_has_its_own_names_and_types(read):
    x = [1.234, 2.345, 3.579, 7.158]  # Each of the last two is the sum of those above it.
    assert values(read(pd.DataFrame({"x": x, "note": "0,5"}), column="x")) == x
    assert values(read(pd.DataFrame({"2020": x}, index=[9, 3, 4, 7]))) == x
    assert values(read(pd.DataFrame({"x": x, "tags": [[1]] * 4}), column="x")) == x
    assert values(read(pd.DataFrame({"ill": [True, False]}))) == [1, 0]
    with pytest.raises(InputError, match="Row 2, column 'x' is empty"):
        read(pd.DataFrame({"x": [1, None, 3]}))
    with pytest.raises(InputError, match=r"duration.*not a number"):
        read(pd.DataFrame({"x": pd.to_timedelta(x, unit="h")}))


def test_another_column_cannot_turn_a_point_into_thousands(read):
    with pytest.raises(InputError, match=r"may mean 1.234 or 1234"):
        read('x,note\n1.234,"0,5"\n2.345,"0,7"\n', column="x")


@pytest.mark.parametrize(
    ("name", "saved", "told"),
    [("H\u00f6he", "cp1252", None), ("\u03b2", "utf-8", None), ("\u6642\u9593", "cp932", "cp932")],
)
def test_names_in_short_files_are_decoded(read, name, saved, told):
    assert values(read(f"{name}\n1.5\n2.5".encode(saved), column=name, encoding=told)) == [1.5, 2.5]


@pytest.mark.parametrize("encoding", ["ascii", "klingon"])
def test_a_wrong_encoding_is_refused(read, encoding):
    with pytest.raises(InputError, match=f"--encoding {encoding}"):
        read("H\u00f6he\n1\n", encoding=encoding)


def test_labels_in_two_normal_forms_are_one(tmp_path):
    (tmp_path / "a.csv").write_text("site,x\nZ\u00fcrich,1\nZu\u0308rich,2\n", "utf-8")
    assert read_table(tmp_path / "a.csv").labels(0).tolist() == ["Z\u00fcrich"] * 2
