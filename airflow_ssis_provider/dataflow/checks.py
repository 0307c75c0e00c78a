"""Finds the mistakes in a component's settings that show without knowing its input."""

from __future__ import annotations

import codecs
import dataclasses
from collections.abc import Iterator
from typing import Any, get_args

from airflow_ssis_provider.dataflow import components as parts
from airflow_ssis_provider.dataflow.locales import find_locale
from airflow_ssis_provider.dataflow.schema import is_free
from airflow_ssis_provider.dataflow.shapes import declared
from airflow_ssis_provider.exceptions import DefinitionError, StepError
from airflow_ssis_provider.expressions.parser import parse
from airflow_ssis_provider.expressions.types import encoding
from airflow_ssis_provider.model.settings import Expr, Template
from airflow_ssis_provider.sql.markers import Signature
from airflow_ssis_provider.sql.script import check_script

# The settings that may differ from one run of the step to the next. The others decide which columns there are.
CHANGING = (
    *("path", "conn_id", "database", "table", "sql", "sheet", "encoding", "delimiter", "row_delimiter"),
    *("qualifier", "header", "skip_rows", "skip_data_rows", "overwrite", "preamble"),
)
_DISPOSITIONS = get_args(parts.Disposition)
_CHOICES: dict[str, tuple[Any, ...]] = {
    "on_error": _DISPOSITIONS,
    "on_truncation": _DISPOSITIONS,
    "function": get_args(parts.Function),
    "no_match": ("error", "redirect"),
    "overwrite": (True, False, "once"),
    "how": ("inner", "left", "full"),
}
_LISTS = (
    "by",
    "descending",
    "group_by",
    "keys",
    "parameters",
    "inputs",
    "columns",
    "fields",
    "unqualified",
    "omit",
    "not_null",
)
_REQUIRED = ("by", "keys", "inputs")


def codec_name(given: str | int) -> str:
    try:
        return encoding(int(given)) if str(given).isdecimal() else codecs.lookup(str(given)).name
    except LookupError:
        raise DefinitionError(f"unknown encoding {given!r}; common ones are 'utf-8', 'cp1252' and 'utf-16'") from None


def check(component: parts.Component) -> None:
    for find in (_settings, _columns, _particulars, _markers):
        for mistake in find(component):
            raise DefinitionError(mistake)


def _settings(settings: Any) -> Iterator[str]:
    for field in dataclasses.fields(settings):
        name, value = field.name, getattr(settings, field.name)
        if isinstance(value, Expr | Template):
            if name not in CHANGING:
                yield f"{name} must be written out, not computed"
        elif name in _CHOICES and value not in (*_CHOICES[name], field.default):
            yield f"{name} must be one of {', '.join(map(repr, _CHOICES[name]))}, not {value!r}"
        elif name in _LISTS and isinstance(value, str):
            yield f"{name} must be a list: write [{value!r}]"
        elif name in _REQUIRED and not value:
            yield f"{name} is empty"
        elif name.startswith("skip_") and not (isinstance(value, int) and value >= 0):
            yield f"{name} must be a whole number from 0, not {value!r}"


def _columns(component: parts.Component) -> Iterator[str]:
    for name, column in declared(component).items():
        yield from (f"column {name!r}: {mistake}" for mistake in _settings(column))
        if column.type and is_free(column.type):
            yield f"column {name!r} needs a precision and a scale"
        if component.short_form != "source" and not getattr(column, component.short_form):
            if not isinstance(component, parts.File | parts.Query):
                yield f"column {name!r} needs its {component.short_form}"
        elif component.short_form == "expression":
            parse(str(column.expression))


def _particulars(component: parts.Component) -> Iterator[str]:
    if locale := getattr(component, "locale", None):
        find_locale(locale)
    match component:
        case parts.Query(table=table, sql=sql) if (table is None) == (sql is None):
            yield "give either table= or sql="
        case parts.Lookup(cache=True, parameters=parameters) if parameters:
            yield "parameters= needs cache=False"
        case parts.Lookup(parameters=[_, *_]) if not all(column.type for column in declared(component).values()):
            yield "with parameters=, each column needs a type, as in Column(int, source=...)"
        case parts.ConditionalSplit(cases=cases) if {parts.OUTPUT, parts.ERROR} & set(cases):
            yield f"a case cannot be named {parts.OUTPUT!r} or {parts.ERROR!r}"
        case parts.Sort(by=by, descending=descending) if not set(descending) <= set(by):
            yield "descending names a column that is not in by"
        case parts.UnionAll(inputs=inputs, mappings=mappings) if mappings and len(mappings) != len(inputs):
            yield "mappings needs one entry for each input"
        case parts.FlatFile():
            yield from _layout(component)


def _markers(component: parts.Component) -> Iterator[str]:
    if isinstance(sql := getattr(component, "sql", None), str):
        try:
            check_script(sql, Signature(("",) * len(getattr(component, "parameters", ()))), False)
        except StepError as error:
            yield str(error)


def _layout(file: parts.FlatFile) -> Iterator[str]:
    if isinstance(file.encoding, str | int):
        codec_name(file.encoding)
    names = file.fields or declared(file)
    if file.widths and len(file.widths) != len(names):
        yield f"there are {len(file.widths)} widths for {len(names)} columns; name every field of the file"
    if file.widths and min([*file.widths[:-1], file.widths[-1] + 1]) < 1:
        yield "every width must be positive, but for a last one of 0"
    if file.row_delimiter == "" and not (file.widths and file.widths[-1]):
        yield "without a row delimiter, every field needs a width"
    if file.delimiter and file.delimiter in (file.qualifier, file.row_delimiter):
        yield "the delimiter must differ from the qualifier and from the row delimiter"
