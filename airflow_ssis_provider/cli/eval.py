"""``airflow-ssis eval``: evaluate one expression."""

from __future__ import annotations

import argparse
import datetime as dt
import json
import math
import re
import sys
from contextlib import suppress
from typing import Any

from airflow_ssis_provider.exceptions import ExpressionError, SsisError
from airflow_ssis_provider.expressions import WSTR, DataType, cast_function, compile_javascript, variable_type
from airflow_ssis_provider.model.evaluate import compile_standalone, run_standalone
from airflow_ssis_provider.model.variables import PackageVariable

_JAVASCRIPT_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", type(None): "null"}


def run(arguments: argparse.Namespace) -> int:
    try:
        variables = dict(_variable(name, text, arguments.language) for name, text in arguments.var or ())
    except ExpressionError as error:
        return _fail(error, 2, arguments.json)
    try:
        evaluate = _javascript if arguments.language == "javascript" else _ssis
        text, report = evaluate(arguments.expression, variables)
    except SsisError as error:
        return _fail(error, 1, arguments.json)
    print(json.dumps(report) if arguments.json else text)
    return 0


def _fail(error: SsisError, status: int, as_json: bool) -> int:
    if as_json:
        print(json.dumps({"error": str(error)}))
    else:
        print(f"error: {error}", file=sys.stderr)
    return status


def _variable(name: str, text: str, language: str) -> tuple[str, Any]:
    typed = re.fullmatch(r"(.*[^:]):(\w+)", name)
    bare = (typed[1] if typed else name).strip("@[]")
    try:
        if not typed:
            return bare, _guess(text, language)
        value = variable_type(typed[2]).coerce(text)
    except ExpressionError as error:
        error.where = f"--var {name}"
        raise
    return bare, PackageVariable(value, type=typed[2]) if language == "ssis" else value


def _guess(text: str, language: str) -> Any:
    """JSON where it parses, so that 007 and "5" are strings; then a Boolean or an ISO date; otherwise the text."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text, parse_constant=str)
        if language == "javascript" or isinstance(value, int | float | str):
            return value
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if language == "ssis" and re.match(r"\d{4}-\d\d-\d\d($|[ T]\d\d:)", text):
        with suppress(ValueError):
            return dt.datetime.fromisoformat(text)
    return text


def _ssis(text: str, variables: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    expression, values = compile_standalone(text, variables)
    value = run_standalone(expression, values)
    written = "NULL" if value is None else _written(value, expression.type)
    if isinstance(value, dt.date | dt.time):
        value = value.isoformat()
    elif not isinstance(value, int | float | None):
        # A decimal is text, because a JSON reader would make a float of a number.
        value = written
    return written, {"value": value, "type": expression.type.kind}


def _written(value: Any, data_type: DataType) -> str:
    if isinstance(value, dt.datetime) and value.tzinfo and data_type.kind != "DT_DBTIMESTAMPOFFSET":
        return value.isoformat(" ")
    return value.hex().upper() if isinstance(value, bytes) else cast_function(data_type, WSTR)(value)


def _javascript(text: str, variables: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    value = compile_javascript(text).run(variables)
    written, kind = json.dumps(value), _JAVASCRIPT_TYPES.get(type(value), "object")
    is_json = not isinstance(value, float) or math.isfinite(value)
    return written, {"value": value if is_json else written, "type": kind}
