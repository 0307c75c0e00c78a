import csv
import datetime as dt
import io
import random
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from uuid import UUID

import pytest

from airflow_ssis_provider.dataflow import Column, DerivedColumn, FlatFileDestination, FlatFileSource, flat_text
from tests.dataflow.helpers import failure, rows_and_errors, rows_of, source, succeed

COLUMNS = {"id": int, "name": str}
PLAIN = "id,name\n1,Zoë\n2,Bo\n"
ROWS = [(1, "Zoë"), (2, "Bo")]


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.rstrip(),
        PLAIN + "\n \n\n",
        PLAIN + "\x1a",
        PLAIN + ",\n,\n",
        "\n" + PLAIN.replace("\n2", "\n\n2"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        b"\xfe\xff" + PLAIN.encode("utf-16-be"),
        '"id","name"\n"1","Zoë"\n"2","Bo"',
        " ID ,Name\n 1 ,Zoë\n+2,Bo\n",
        "name,note,id\nZoë,x,1\nBo,y,2\n",
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert rows_of(source(tmp_path, content, COLUMNS)) == ROWS


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        (PLAIN.encode("cp1252"), {"encoding": 1252}),
        (PLAIN.encode("utf-8-sig"), {"encoding": 1252}),
        (PLAIN.encode("utf-16-le"), {"encoding": "utf-16"}),
        ("id<>name|1<>Zoë|2<>Bo|\n", {"delimiter": "<>", "row_delimiter": "|"}),
        ('A "title\n\n' + PLAIN, {"skip_rows": 2}),
        ("id,name\nint,text\n1,Zoë\n2,Bo", {"skip_data_rows": 1}),
        ("1,Zoë\n2,Bo", {"header": False}),
        ("no,who,x\n1,Zoë,\n2,Bo,", {"fields": ["id", "name", "x"]}),
        ("id name\n  1Zoë\n  2Bo\n", {"widths": [3, 0]}),
        ("id name\r\n  1Zoë\r\n\r\n  2Bo", {"widths": [3, 4]}),
    ],
)
def test_layouts(tmp_path, content, settings):
    assert rows_of(source(tmp_path, content, COLUMNS, **settings)) == ROWS


def test_a_stated_code_page_is_believed_unless_the_text_is_utf8(tmp_path):
    assert rows_of(source(tmp_path, "name\nÃ© é\n".encode("cp1252"), encoding=1252)) == [("Ã© é",)]
    late = "name\n" + "plain\n" * 400_000 + "José\n"
    assert "it is UTF-8, and cp1252 would read 'é' as 'Ã©'" in failure(source(tmp_path, late, encoding=1252))


def test_rows_of_fixed_length_keep_their_spaces(tmp_path):
    layout = {"widths": [2, 4], "row_delimiter": "", "header": False}
    assert rows_of(source(tmp_path, " 1Zoë 22Bo  \r\n", COLUMNS, **layout)) == [(1, "Zoë "), (22, "Bo  ")]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (PLAIN.replace(",", ";"), {}, "its separator is ';', not ','"),
        ("1\tZoë\n", {"header": False, "on_error": "ignore"}, "its separator is '\\t'"),
        (PLAIN.replace(",", "|"), {"fields": ["id", "name"], "short_rows": True}, "its separator is '|'"),
        (PLAIN.encode("cp1252"), {}, "row 2 has the byte 0xEB, which is not utf-8"),
        (PLAIN.encode("utf-16-le"), {}, "looks like UTF-16"),
        (PLAIN.encode("utf-16-be"), {"encoding": 1252}, "looks like UTF-16"),
        (PLAIN, {"encoding": "utf-16"}, "is not UTF-16"),
        ("Sales\n\n" + PLAIN, {}, "the header is in row 3, not 1; set skip_rows to 2"),
        ("Sales,\n" + PLAIN, {"fields": ["id", "name"]}, "the header is in row 2"),
        ("name,id\nZoë,1\n", {"fields": ["id", "name"]}, "has 'id' as column 2, not 1"),
        ("1,Zoë\n2,Bo\n", {"fields": ["id", "name"]}, "its first row is data"),
        (PLAIN, {"header": False}, "row 1 has the columns' names"),
        ("id,nmae\n1,x\n", {}, "its header has no column 'name'; it has 'id', 'nmae'"),
        ("id,name,name\n1,x,y\n", {}, "has 'name' twice"),
        ("id,name\n1,a\n2,b,c\n", {}, "in.csv, row 3: expected 2 fields, found 3"),
        ('id,name\n1,"a\nb"\nx,c\n', {}, "in.csv, row 4, column 'id': expected a number, found \"x\""),
        ('id,name\n1,"a\n2,b\n', {}, 'row 2: field 2 opens with " and is never closed'),
        ('id,name\n1,"a"b\n', {}, "row 2: field 2 goes on after its closing"),
        ("id name\n  1Zoë and more\n", {"widths": [3, 4]}, "row 2: it has 15 characters"),
        (" 1Zoë\n 2Bo \n", {"widths": [2, 3], "row_delimiter": "", "header": False}, "a line break inside it"),
        (" 1Zoë 2B", {"widths": [2, 3], "row_delimiter": "", "header": False}, "ends 3 characters into a row of 5"),
    ],
)
def test_a_wrong_file_is_an_error_that_names_the_cause(tmp_path, content, settings, message):
    assert message in failure(source(tmp_path, content, COLUMNS, **settings))


def test_without_declared_columns(tmp_path):
    assert rows_of(source(tmp_path, PLAIN)) == [("1", "Zoë"), ("2", "Bo")]
    assert "its separator is ';'" in failure(source(tmp_path, PLAIN.replace(",", ";")))
    assert "the header is in row 2" in failure(source(tmp_path, "Sales\n" + PLAIN))


def test_empty_and_missing_files(tmp_path):
    assert rows_of(source(tmp_path, "id,name", COLUMNS)) == []
    assert "it is empty, without even a header" in failure(source(tmp_path, "", COLUMNS))
    assert rows_of(source(tmp_path, "", COLUMNS, fields=list(COLUMNS), header=False, skip_rows=1)) == []
    assert "gone.csv cannot be read: No such file" in failure(FlatFileSource(path=str(tmp_path / "gone.csv")))


def test_one_column_keeps_its_inner_blank_rows(tmp_path):
    assert rows_of(source(tmp_path, "a\nx,y\n\nz\n\n\n", delimiter="")) == [("x,y",), (None,), ("z",)]


def test_short_rows_are_filled_unless_they_look_cut_off(tmp_path, caplog):
    assert rows_of(source(tmp_path, "a,b,c\r\n1,2\r\n", short_rows=True)) == [("1", "2", None)]
    assert "1 rows ended early" in caplog.text
    for content in ("a,b,c\r\n1,2,3\r\n4,5", "a,b,c\r\n1,two\nlines,3\r\n"):
        assert "expected 3 fields, found 2" in failure(source(tmp_path, content, short_rows=True))


def test_empty_values(tmp_path):
    columns = {"t": str, "n": int, "d": "DT_NUMERIC,5,2", "at": dt.datetime, "b": bool}
    content = 't,n,d,at,b\n,,,,\n"", , ,"",\n'
    assert rows_of(source(tmp_path, content, columns, empty_rows=True)) == [(None,) * 5] * 2
    defaults = ("", 0, Decimal("0.00"), dt.datetime(1753, 1, 1), False)
    assert rows_of(source(tmp_path, content, columns, retain_nulls=False, empty_rows=True)) == [defaults] * 2


@pytest.mark.parametrize(
    ("locale", "row"),
    [
        (None, "1234.50;2024-02-01"),
        ("en-US", "1,234.5;2/1/24"),
        ("de-DE", "1.234,5;01.02.2024"),
        ("fr-FR", "1 234,5;1/2/2024"),
    ],
)
def test_locales(tmp_path, locale, row):
    read = source(tmp_path, f"n;d\n{row}", {"n": "DT_CY", "d": dt.date}, delimiter=";", locale=locale)
    assert rows_of(read) == [(Decimal("1234.5"), dt.date(2024, 2, 1))]


@pytest.mark.parametrize(
    ("kind", "text", "locale", "message"),
    [
        (dt.date, "01/02/2024", None, "could start with the day or the month"),
        (float, "1,234", None, "set locale="),
        (float, "1,5", "en-US", "expected a number such as 1234.5"),
        (float, "1.5", "de-DE", "expected a number such as 1234,5"),
    ],
)
def test_ambiguous_values_are_not_guessed(tmp_path, kind, text, locale, message):
    assert message in failure(source(tmp_path, f'v\n"{text}"', {"v": kind}, locale=locale))


def test_dispositions(tmp_path, caplog):
    content, columns = "id,name\n1,Al\nx,Bo\n3,Cyril\n4,Di,Di\n", {"id": int, "name": "DT_WSTR,4"}
    read = source(tmp_path, content, columns, on_error="redirect", on_truncation="redirect")
    rows, errors = rows_and_errors(read, of="in.error", columns=["ErrorRow", "ErrorCode", "ErrorColumn"])
    assert rows == [(1, "Al")]
    assert errors == [("x,Bo", -1071607676, 1), ("3,Cyril", -1071607675, 2), ("4,Di,Di", -1071607676, 0)]
    read = source(tmp_path, content, columns, on_error="ignore", on_truncation="ignore")
    assert rows_of(read) == [(1, "Al"), (None, "Bo"), (3, "Cyri"), (4, "Di,D")]
    assert "2 errors were ignored" in caplog.text
    columns["id"] = Column(int, on_error="ignore")
    assert "row 4, column 'name': truncation" in failure(source(tmp_path, content, columns))


@pytest.mark.parametrize("seed", range(12))
def test_random_files_read_as_the_csv_module_wrote_them(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(flat_text, "BLOCK_BYTES", rng.choice([5, 16, 64, 500]))
    pieces = ["a", "é", "😀", " ", ",", '"', *rng.sample(["\n", "\r\n", "b", "c"], 2)]
    rows = [("".join(rng.choices(pieces, k=rng.randrange(4))), str(n), rng.choice(pieces)) for n in range(200)]
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, quoting=quoting).writerows([("a", "b", "c"), *rows])
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16"])
    assert rows_of(source(tmp_path, text.getvalue().encode(encoding), retain_nulls=False)) == rows
    line = text.getvalue().count("\n") + 1
    assert f"row {line}, column 'b'" in failure(source(tmp_path, text.getvalue() + ",x,", {"b": int}))


@pytest.mark.parametrize(
    ("content", "layout"),
    [('a,b\n1,x\n2,"y,""z"""\n', {}), ('a b\n1 x\n2 y,"z"\n', {"fields": ["a", "b"], "widths": [2, 0]})],
)
def test_plain_rows_are_split_by_arrow(tmp_path, monkeypatch, content, layout):
    monkeypatch.setattr(flat_text.Scanner, "_fitted", lambda *_: pytest.fail("a row was split in Python"))
    assert rows_of(source(tmp_path, content, {"a": int, "b": str}, **layout)) == [(1, "x"), (2, 'y,"z"')]


def test_an_endless_row_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(flat_text, "BLOCK_BYTES", 100)
    monkeypatch.setattr(flat_text, "MAX_ROW_CHARACTERS", 1000)
    assert "row 2 is longer than the limit" in failure(source(tmp_path, 'a,b\n1,"' + "2,x\n" * 1000))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, '"id","name"\n"1","a ""b"""\n"2",""\n'),
        (
            {"qualifier": "", "delimiter": ";", "row_delimiter": "\r\n", "preamble": "T"},
            'T\r\nid;name\r\n1;a "b"\r\n2;\r\n',
        ),
        (
            {"fields": ["name", "x", "id"], "columns": ["id", "name"], "widths": [6, 1, 0]},
            'name  xid\na "b"  1\n       2\n',
        ),
        ({"columns": {"n": "id"}, "header": False, "unqualified": ["n"], "encoding": "utf-8-sig"}, "\ufeff1\n2\n"),
    ],
)
def test_writing(tmp_path, settings, expected):
    out = tmp_path / "out.txt"
    succeed(source(tmp_path, 'id,name\n1,"a ""b"""\n2,\n', COLUMNS), FlatFileDestination(path=str(out), **settings))
    assert out.read_bytes().decode() == expected


def test_every_type_survives_a_file(tmp_path):
    guid = UUID(int=77)
    columns = {"n": "DT_NUMERIC,9,3", "f": float, "at": dt.datetime, "d": dt.date, "t": dt.time, "b": bool, "g": UUID}
    content = f"{','.join(columns)}\n-1.5,0.25,2024-02-01 13:05:00.25,2024-02-29,23:59:01,true,{guid}\n"
    out = str(tmp_path / "out.txt")
    succeed(source(tmp_path, content, columns), FlatFileDestination(path=out, locale="de-DE", encoding="utf-16"))
    assert rows_of(FlatFileSource(path=out, columns=columns, locale="de-DE")) == rows_of(
        source(tmp_path, content, columns)
    )


def test_adding_to_a_file_writes_one_header(tmp_path):
    out = tmp_path / "out.txt"
    for _ in range(2):
        succeed(source(tmp_path, "a\n1"), FlatFileDestination(path=str(out), overwrite=False, qualifier=""))
        out.write_text(out.read_text().rstrip())
    assert out.read_text() == "a\n1\n1"


@pytest.mark.parametrize("overwrite", [True, False])
def test_a_failed_flow_leaves_the_file_as_it_was(tmp_path, monkeypatch, overwrite):
    monkeypatch.setattr(flat_text, "BLOCK_BYTES", 16)
    out = tmp_path / "out.txt"
    out.write_text("before\n")
    read = source(tmp_path, "n\n" + "1\n" * 50 + "0\n", {"n": int})
    write = FlatFileDestination(path=str(out), overwrite=overwrite)
    assert "in.csv, row 52, column 'r': division by zero" in failure(read, DerivedColumn(columns={"r": "1 / n"}), write)
    assert out.read_text() == "before\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.txt"]


def test_added_rows_are_taken_back_if_the_flow_fails_after_all(tmp_path):
    out = tmp_path / "out.txt"
    out.write_text("id,name\n")
    ends = [FlatFileDestination(input="in", path=str(path), overwrite=False) for path in (out, tmp_path / "no" / "out")]
    assert "cannot be written" in failure(source(tmp_path, PLAIN), *ends)
    assert out.read_text() == "id,name\n"
    assert "writes" in failure(source(tmp_path, PLAIN), ends[0], ends[0])


def test_flows_that_add_to_one_file_lose_nothing(tmp_path):
    read, out = source(tmp_path, "a\n" + "1\n" * 500), tmp_path / "out.txt"
    write = FlatFileDestination(path=str(out), overwrite=False, qualifier="")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: succeed(read, write), range(12)))
    assert out.read_text() == "a\n" + "1\n" * 6000


def test_what_cannot_be_written(tmp_path):
    read, out = source(tmp_path, "id,name\n1,Łukasz\n"), str(tmp_path / "out.txt")
    assert "row 2, column 'name': cp1252 has no character 'Ł'" in failure(
        read, FlatFileDestination(path=out, encoding=1252)
    )
    narrow = FlatFileDestination(path=out, columns=["id", "name"], widths=[2, 3])
    assert "row 2, column 'name': truncation" in failure(read, narrow)
    assert "cannot be written" in failure(read, FlatFileDestination(path=str(tmp_path / "no" / "out.txt")))


def test_object_storage(tmp_path):
    location = f"file://{tmp_path}/out.csv"
    for _ in range(2):
        succeed(source(tmp_path, PLAIN), FlatFileDestination(path=location, overwrite=False))
    assert rows_of(FlatFileSource(path=location, columns=COLUMNS)) == ROWS * 2
