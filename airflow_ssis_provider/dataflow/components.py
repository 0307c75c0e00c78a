"""The settings of each component of a data flow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Literal

from airflow_ssis_provider.engine.built_path import PATH
from airflow_ssis_provider.engine.databases import Database
from airflow_ssis_provider.steps.paths import PathMap

OUTPUT = "output"
ERROR = "error"
NO_MATCH = "no_match"

Disposition = Literal["fail", "ignore", "redirect"]
Function = Literal["count", "count_distinct", "sum", "average", "min", "max"]
# "component" for its main output, or "component.output", or the two names apart.
Input = str | tuple[str, str]
Columns = Mapping[str, Any] | Sequence[str]


@dataclass(frozen=True)
class Column:
    """
    A column that needs more than its component's short form.

    :param type: a type as a cast spells it, such as ``"DT_NUMERIC,10,2"``, or a class such as ``int`` or ``date``
    :param source: the column that it comes from, when that has another name
    :param expression: in a derived column or a conditional split
    :param function: in an aggregate
    :param fast_parse: read its text as if the component had no locale
    :param on_error: overrides the component's
    :param on_truncation: overrides the component's
    """

    type: Any = None
    _: KW_ONLY
    source: str | None = None
    expression: str | None = None
    function: Function | None = None
    fast_parse: bool = False
    on_error: Disposition | None = None
    on_truncation: Disposition | None = None


@dataclass(frozen=True, kw_only=True)
class Component:
    """
    :param name: for ``input=``, the row counts and messages; by default the class's name
    """

    # What a value in ``columns`` stands for when it is not a Column.
    short_form: ClassVar[str] = "source"

    name: str = ""


@dataclass(frozen=True, kw_only=True)
class Receiver(Component):
    """:param input: where its rows come from; by default the component before it"""

    input: Input | None = None


@dataclass(frozen=True, kw_only=True)
class Fallible(Component):
    """
    :param on_error: what becomes of a row with a value that cannot be converted, computed or stored
    :param on_truncation: likewise for text that is too long, or that has a character which its code page lacks
    :param error_columns: the names of the code, the column's number and the message in the output ``error``
    :param locale: how numbers and dates are written as text, such as ``"de-DE"``
    """

    on_error: Disposition = "fail"
    on_truncation: Disposition = "fail"
    error_columns: Sequence[str] = ("ErrorCode", "ErrorColumn", "ErrorDescription")
    locale: str | None = None


@dataclass(frozen=True, kw_only=True)
class File(Component):
    """
    :param path: a local path, or a URL in object storage
    :param conn_id: the connection for object storage
    :param paths: where an imported package's Windows folders are
    """

    path: str
    conn_id: str | None = None
    paths: PathMap | None = None


@dataclass(frozen=True, kw_only=True)
class FlatFile(File):
    """
    :param encoding: a Python codec, or a Windows code page's number
    :param row_delimiter: by default any line break is read, and ``"\\n"`` is written; empty for rows of fixed length
    :param qualifier: the quote around a value, or an empty string for none
    :param header: the first row has the columns' names
    :param fields: the names of all the file's columns, in order; their places then count, and not the header
    :param widths: the characters in each field of a fixed-width file; a last width of 0 is ragged right
    :param unqualified: the fields that never have a qualifier
    """

    encoding: str | int = "utf-8"
    delimiter: str = ","
    row_delimiter: str | None = None
    qualifier: str = '"'
    header: bool = True
    fields: Sequence[str] = ()
    widths: Sequence[int] = ()
    unqualified: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Sql(Component):
    """
    :param conn_id: the Airflow connection
    :param database: used in place of the connection's own
    :param translate: translate the SQL from T-SQL to the database's dialect
    """

    conn_id: str | Database
    database: str | None = None
    translate: bool = False


@dataclass(frozen=True, kw_only=True)
class Query(Sql):
    """Reads either a ``table`` or the result of ``sql``."""

    table: str | None = None
    sql: str | None = None


@dataclass(frozen=True, kw_only=True)
class FlatFileSource(FlatFile, Fallible):
    """
    Reads a delimited, fixed-width or ragged-right file.

    :param columns: a type for each column to read; by default every column, as text
    :param skip_rows: the rows before the header
    :param skip_data_rows: the rows to pass over after the header
    :param retain_nulls: an empty value is NULL; otherwise it is an empty string, zero or the earliest date
    :param short_rows: a row may end early, and the rest of its values are empty
    :param empty_rows: a line of nothing but delimiters is a row, as in SSIS; otherwise it is passed over
    :param file_name_column: adds a column with the file's path
    :param error_row_column: the name of the row's whole text in the output ``error``
    """

    short_form = "type"

    columns: Columns | None = None
    skip_rows: int = 0
    skip_data_rows: int = 0
    retain_nulls: bool = True
    short_rows: bool = False
    empty_rows: bool = False
    file_name_column: str | None = None
    error_row_column: str = "ErrorRow"


@dataclass(frozen=True, kw_only=True)
class ExcelSource(File, Fallible):
    """
    Reads an .xlsx or .xls workbook.

    :param sheet: a sheet, a range as in ``"Sheet1$A3:D90"``, or a defined name; by default the first sheet
    :param header: the first row has the columns' names; otherwise they are F1, F2 and so on
    :param not_null: read only the rows that have a value in each of these columns
    :param columns: a type for each column to read; by default every column, typed by its values
    :param rename: without ``columns``, a new name for each of these
    """

    short_form = "type"

    sheet: str | None = None
    not_null: Sequence[str] = ()
    header: bool = True
    columns: Columns | None = None
    rename: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class DatabaseSource(Query, Fallible):
    """
    Reads a table or a query.

    :param parameters: the variable for each ``?`` in ``sql``
    :param columns: a type for each column to read; by default every column, typed by its values
    :param rename: without ``columns``, a new name for each of these
    """

    short_form = "type"

    parameters: Sequence[str] = ()
    columns: Columns | None = None
    rename: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class DerivedColumn(Receiver, Fallible):
    """:param columns: an SSIS expression for each column to add or replace; they all see the input only"""

    short_form = "expression"

    columns: Mapping[str, str | Column]


@dataclass(frozen=True, kw_only=True)
class DataConversion(Receiver, Fallible):
    """:param columns: a new type for each column; ``Column(type, source=...)`` makes a copy"""

    short_form = "type"

    columns: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Lookup(Receiver, Query, Fallible):
    """
    Adds columns from the first matching row of a reference table or query.

    :param keys: the reference column that each of these input columns must equal
    :param columns: the reference column for each column to add or replace
    :param no_match: ``"redirect"`` sends a row with no match to the output ``no_match``; otherwise it is an error
    :param cache: read the reference once, and compare exactly; otherwise the database compares, one key at a time
    :param parameters: without a cache, the input column for each ``?`` in ``sql``, if that does its own matching
    :param unique: two reference rows with one key are an error
    """

    keys: Mapping[str, str] | Sequence[str]
    columns: Columns = ()
    no_match: Literal["error", "redirect"] = "error"
    cache: bool = True
    parameters: Sequence[str] = ()
    unique: bool = False


@dataclass(frozen=True, kw_only=True)
class ConditionalSplit(Receiver, Fallible):
    """:param cases: a condition for each output; a row takes the first that holds, or else the main output"""

    short_form = "expression"

    cases: Mapping[str, str | Column]


@dataclass(frozen=True, kw_only=True)
class RowCount(Receiver):
    """:param variable: gets the number of rows once the flow has succeeded"""

    variable: str


@dataclass(frozen=True, kw_only=True)
class Multicast(Receiver):
    """Passes its rows on. Any output can feed several components, so this only gives the place a name."""


@dataclass(frozen=True, kw_only=True)
class UnionAll(Component):
    """
    The rows of several inputs, with their columns matched by name. One that an input lacks is NULL.

    :param mappings: for each input, the input column that feeds an output column
    :param columns: a type for each output column; with it, only ``mappings`` feeds them
    """

    short_form = "type"

    inputs: Sequence[Input]
    mappings: Sequence[Mapping[str, str]] = ()
    columns: Mapping[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class Sort(Receiver):
    """
    :param by: the key columns
    :param descending: those of them that go from high to low
    :param distinct: keep only the first row of each key
    """

    by: Sequence[str]
    descending: Sequence[str] = ()
    distinct: bool = False
    ignore_case: bool = False


@dataclass(frozen=True, kw_only=True)
class Aggregate(Receiver):
    """:param columns: ``("sum", "amount")`` and the like for each result; ``"count"`` alone counts rows"""

    short_form = "function"

    group_by: Mapping[str, str] | Sequence[str] = ()
    columns: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class MergeJoin(Component):
    """
    Joins two inputs, which need not be sorted.

    :param keys: the right column that each of these left columns must equal
    :param left_columns: the left column for each output column; by default all
    :param right_columns: likewise; by default all but keys that the left has under the same name
    :param left_rename: without ``left_columns``, a new name for each of these
    :param right_rename: likewise
    """

    left: Input
    right: Input
    keys: Mapping[str, str] | Sequence[str]
    how: Literal["inner", "left", "full"] = "inner"
    left_columns: Mapping[str, str] | Sequence[str] | None = None
    right_columns: Mapping[str, str] | Sequence[str] | None = None
    left_rename: Mapping[str, str] = field(default_factory=dict)
    right_rename: Mapping[str, str] = field(default_factory=dict)
    nulls_equal: bool = True
    ignore_case: bool = False


@dataclass(frozen=True, kw_only=True)
class DatabaseCommand(Receiver, Sql, Fallible):
    """
    Runs a statement for each row, and passes the row on.

    :param parameters: the column for each ``?`` in ``sql``
    """

    sql: str
    parameters: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Destination(Receiver):
    """
    :param columns: the input column for each of the destination's; by default all, under their own names
    :param auto_map: also fill each other column that has a namesake in the input, and leave out those that have none
    :param omit: the input columns to leave out, of those that ``columns`` does not name
    """

    columns: Columns | None = None
    auto_map: bool = False
    omit: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class DatabaseDestination(Destination, Sql, Fallible):
    """
    Inserts into a table.

    :param keep_nulls: store NULL even in a column that has a default
    :param keep_identity: on SQL Server, store the values for an identity column; otherwise the server makes its own
    """

    table: str
    keep_nulls: bool = True
    keep_identity: bool = True


@dataclass(frozen=True, kw_only=True)
class FlatFileDestination(Destination, FlatFile):
    """
    Writes a delimited, fixed-width or ragged-right file.

    :param overwrite: True replaces the file each time, False adds to it, and ``"once"`` replaces only what was there
        before this run. By default rejected rows are written ``"once"``, and it is an error to write others twice.
    :param preamble: text to write before the header
    :param locale: how to write numbers and dates
    """

    path: str = field(metadata=PATH)
    overwrite: bool | Literal["once"] | None = None
    preamble: str = ""
    locale: str | None = None


@dataclass(frozen=True, kw_only=True)
class RecordsetDestination(Destination):
    """:param variable: an Object variable, which gets the rows for a ForeachADO"""

    variable: str
