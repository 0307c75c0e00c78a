"""Loads a table. All rows go as one JSON parameter, which works through either driver and inside a transaction."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.expressions.types import (
    BOOL,
    DECIMALS,
    FLOATS,
    INSTANT,
    INTEGERS,
    NAIVE_TIMESTAMPS,
    R8,
    TIMES,
    TIMESTAMP,
    WSTR,
    DataType,
    digits,
)
from airflow_ssis_provider.sql.bulk import Array, json_of
from airflow_ssis_provider.sql.columns import (
    STANDARD_TYPES,
    WHOLE_MINUTES,
    TableColumn,
    declared_column,
    time_of_day,
    timestamp,
)
from airflow_ssis_provider.sql.dialects.sql_server.driver import CatalogColumn, bracketed
from airflow_ssis_provider.sql.dialects.sql_server.parameters import LONG_TEXT
from airflow_ssis_provider.sql.session import Session

# Babelfish would store JSON's own escapes as they are written, so these go as ~0, ~1 and so on. The ~ must be first.
_ESCAPED = '~"\\\n\r\t'
_NARROW = ("char", "varchar", "text")
_TYPES = STANDARD_TYPES | {
    **{name: DataType(kind) for name, kind in [("tinyint", "DT_UI1"), ("smallint", "DT_I2"), ("int", "DT_I4")]},
    **dict.fromkeys(("money", "smallmoney"), DataType("DT_CY")),
    **dict.fromkeys(("nchar", "nvarchar", "ntext"), WSTR),
    "bit": BOOL,
    "float": R8,
    "uniqueidentifier": DataType("DT_GUID"),
    "datetime": TIMESTAMP,
    "smalldatetime": timestamp(WHOLE_MINUTES),
    "datetime2": timestamp(7),
    "datetimeoffset": DataType(INSTANT),
    "time": time_of_day(7),
}


def table_column(column: CatalogColumn) -> TableColumn:
    sizes = dict.fromkeys(("decimal", "numeric"), f"({column.precision},{column.scale})")
    sizes |= dict.fromkeys(("time", "datetime2", "datetimeoffset"), f"({column.scale})")
    kind = declared_column(f"{column.type}{sizes.get(column.type, '')}", _TYPES).type
    if column.type in _NARROW:
        kind = DataType("DT_STR", code_page=column.code_page) if column.code_page else WSTR
    return TableColumn(kind, bool(column.default), bool(column.is_identity))


@lru_cache(maxsize=16)
def reads_json(session: Session) -> bool:
    """That takes SQL Server 2016, and a database whose compatibility level is at least 130."""
    with session.guard():
        try:
            session.driver.command("SELECT a FROM OPENJSON('[]') WITH (a int '$[0]')")
        except StepError:
            raise
        except Exception as error:
            if session.dialect.is_outage(error):
                raise
            return False
    return True


def fits_json(array: Array) -> bool:
    """Babelfish reads neither binary data nor long text from JSON, and they would gain little."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_string(array.type):
        is_short = (pc.max(pc.binary_length(_escaped(array)[0])).as_py() or 0) <= LONG_TEXT
        return is_short and not pc.match_substring_regex(array, r"[\x00-\x08\x0b\x0c\x0e-\x1f]").true_count
    return not pa.types.is_binary(array.type)


def load_json(session: Session, table: str, columns: Mapping[str, tuple[Array, DataType]], in_order: bool) -> None:
    """:param in_order: the table numbers its rows, which is sure to follow only an ORDER BY"""
    import pyarrow as pa

    sent = list(columns.values())
    sent += [(pa.arange(0, len(sent[0][0])), DataType("DT_I4"))] * in_order
    declared = ", ".join(f"c{place} {_sql_type(*column)} '$[{place}]'" for place, column in enumerate(sent))
    names = ", ".join(bracketed([name]) for name in columns)
    arrays, readings = zip(*(_escaped(array) for array, _ in sent), strict=True)
    selected = ", ".join(readings[place].format(f"c{place}") for place in range(len(columns)))
    order = f" ORDER BY c{len(columns)}" * in_order
    sql = f"INSERT INTO {table} ({names}) SELECT {selected} FROM OPENJSON(?) WITH ({declared}){order}"
    session.execute(sql, [json_of(arrays)])


def _escaped(array: Array) -> tuple[Array, str]:
    """Give a column with none of the characters that JSON escapes, and the SQL that restores them in ``{}``."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if not pa.types.is_string(array.type) or not pc.match_substring_regex(array, r'["\\\n\r\t]').true_count:
        return array, "{}"
    reading = "{}"
    for number, character in enumerate(_ESCAPED):
        if pc.match_substring(array, character).true_count:
            array = pc.replace_substring(array, character, f"~{number}")
            reading = reading.format(f"REPLACE({{}}, '~{number}', NCHAR({ord(character)}))")
    return array, reading.format("{} COLLATE Latin1_General_BIN2")


def _sql_type(array: Array, kind: DataType) -> str:
    """Give a type that holds the values whole, so that the INSERT checks them. OPENJSON would cut text silently."""
    import pyarrow as pa

    if kind.kind in DECIMALS | INTEGERS and (size := digits(kind)):
        return "bigint" if kind.kind in INTEGERS - {"DT_UI8"} else "decimal({}, {})".format(*size)
    if kind.kind == INSTANT or kind.kind in NAIVE_TIMESTAMPS:
        return "datetimeoffset" if pa.types.is_string(array.type) else "datetime2"
    names = {**dict.fromkeys(FLOATS, "float"), **dict.fromkeys(TIMES, "time"), "DT_DBDATE": "date", "DT_BOOL": "bit"}
    return names.get(kind.kind, f"nvarchar({LONG_TEXT})")
