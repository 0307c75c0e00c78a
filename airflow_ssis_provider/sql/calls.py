"""Calls stored procedures in each database's own way, and gets their output parameters back."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.markers import Signature
from airflow_ssis_provider.sql.session import Session
from airflow_ssis_provider.sql.tokens import Dialect, Kind, Token, lex, solid

_PART = r"""(?:[\w$#]+|\[[^\]]+\]|"[^"]+"|`[^`]+`)"""
_NAME = re.compile(rf"{_PART}(?:\.\.?{_PART})*")
_MSSQL_TYPES = {
    **dict.fromkeys(("SByte", "Byte", "Int16", "UInt16", "Int32", "UInt32", "Int64"), "bigint"),
    **dict.fromkeys(("Single", "Double"), "float"),
    **dict.fromkeys(("Char", "String"), "nvarchar(max)"),
    "Boolean": "bit",
    "UInt64": "decimal(20, 0)",
    "Decimal": "decimal(38, 10)",
    "DateTime": "datetime2",
    "Date": "date",
}


class Piece(NamedTuple):
    """
    A statement to send.

    :param outputs: the slots whose values are the columns of its last result
    """

    tokens: list[Token]
    outputs: tuple[int, ...] = ()


@dataclass
class _Call:
    """:param arguments: each with its name, if it is passed by name"""

    name: list[Token]
    arguments: list[tuple[str, list[Token]]]
    result: Token | None


def procedure_sql(name: str, signature: Signature, order: tuple[str, ...] = ()) -> str:
    """Write the call of a procedure that is given by its bare name. With ``order``, names become positions."""
    if not _NAME.fullmatch(name := name.strip().rstrip(";")):
        raise StepError(f"with stored_procedure=True the SQL must be just a name, not {name!r}", permanent=True)
    named = [place for place, _ in signature.outputs if isinstance(place, str)]
    if named or not signature.ordered:
        names = dict.fromkeys((*signature.inputs, *named))
        result, arguments = "@ssis_result = ", [f"@{each} = @{each}" for each in names]
        if order and set(order) != set(names):
            raise StepError(f"the parameters of {name} are {', '.join(order)}, not {', '.join(names)}", permanent=True)
        arguments = [f"@{each}" for each in order] or arguments
    else:
        result, arguments = "? = ", ["?"] * signature.return_slot
    return f"EXEC {result if signature.returns else ''}{name} {', '.join(arguments)}"


def parameter_order(session: Session, name: str) -> tuple[str, ...]:
    """Look up the parameters of a routine in MySQL, which cannot pass them by name."""
    *schema, routine = (part.strip('`[]"; ') for part in name.strip().split("."))
    found = session.query(
        "SELECT PARAMETER_NAME FROM INFORMATION_SCHEMA.PARAMETERS WHERE SPECIFIC_SCHEMA = COALESCE(?, DATABASE()) "
        "AND SPECIFIC_NAME = ? AND ORDINAL_POSITION > 0 ORDER BY ORDINAL_POSITION",
        [schema[-1] if schema else None, routine],
    )
    return tuple(parameter.casefold() for (parameter,) in found)


def pieces(statement: list[Token], signature: Signature, seeds: dict[int, int], dialect: Dialect) -> list[Piece]:
    """Turn a statement into what this dialect needs. ``seeds`` gives the input that an output starts from."""
    call = _read_call(solid(statement), dialect)
    if call:
        statement = _write_call(call, len(signature.inputs), dialect)
    outputs = tuple(dict.fromkeys(token.slot for token in statement if token.slot >= len(signature.inputs)))
    if not outputs:
        return [Piece(statement)]
    first = {
        slot: Token(Kind.MARKER, "?", seeds[slot]) if slot in seeds else Token(Kind.WORD, "NULL") for slot in outputs
    }
    if dialect is Dialect.POSTGRES or (call and call.result and dialect is Dialect.MYSQL):
        if call and call.result and len(outputs) > 1:
            raise StepError("in this database a routine has either a return value or outputs", permanent=True)
        kept = statement if not (call and call.result) else [token for token in statement if token is not call.result]
        return [Piece([first.get(token.slot, token) for token in kept], outputs)]
    if dialect not in (Dialect.MYSQL, Dialect.MSSQL):
        raise StepError("this database has no output parameters; use result_set='single_row'", permanent=True)
    held = [Token(Kind.VARIABLE, f"@ssis_{token.slot}") if token.slot in first else token for token in statement]
    read = lex(f"SELECT {', '.join(f'@ssis_{slot} AS ssis_{slot}' for slot in outputs)}")
    if dialect is Dialect.MYSQL:
        setting = [Piece([*lex(f"SET @ssis_{slot} = "), first[slot]]) for slot in outputs]
        return [*setting, Piece(held), Piece(read, outputs)]
    declared = []
    for slot in outputs:
        kind = _MSSQL_TYPES.get(signature.output_type(slot), "sql_variant")
        declared += [*lex(f"DECLARE @ssis_{slot} {kind} = "), first[slot], *lex("; ")]
    return [Piece([*declared, *held, *lex("\n;"), *read], outputs)]


def _read_call(tokens: list[Token], dialect: Dialect) -> _Call | None:
    """Read ODBC's ``{? = call name(...)}`` or T-SQL's ``EXEC ? = name ...``, which may be all of a statement."""
    while tokens and tokens[-1].text == ";":
        tokens = tokens[:-1]
    words = [token.text.upper() for token in tokens]
    escape = words[:1] == ["{"] and words[-1] == "}" and "CALL" in words[1:4]
    if not escape and words[:1] != ["EXEC"] and (dialect is Dialect.MSSQL or words[:1] != ["EXECUTE"]):
        return None
    result = tokens[1] if words[2:3] == ["="] else None
    rest = tokens[(3 if result else 1) + escape : len(tokens) - escape]
    end = 1
    while end < len(rest) and "." in (rest[end].text, rest[end - 1].text):
        end += 1
    name, rest = rest[:end], rest[end:]
    if escape:
        rest = rest[1:-1]
    elif not name or name[0].kind not in (Kind.WORD, Kind.QUOTED) or (rest and rest[0].text in ("(", "using", "USING")):
        return None
    arguments = [_argument(part) for part in _split(rest)]
    simple = all(len(value) <= 1 + (value[0].text in "+-") for _, value in arguments if value)
    native = words[0] == "EXECUTE" and not (result or arguments)  # runs a prepared statement
    return _Call(name, arguments, result) if escape or (simple and not native) else None


def _split(tokens: list[Token]) -> list[list[Token]]:
    parts: list[list[Token]] = [[]] if tokens else []
    depth = 0
    for token in tokens:
        depth += (token.text == "(") - (token.text == ")")
        if token.text == "," and not depth:
            parts.append([])
        elif parts[-1] and token.kind in (Kind.WORD, Kind.SIGN) and _joins(parts[-1][-1], token):
            parts[-1][-1] = Token(Kind.WORD, parts[-1][-1].text + token.text)
        else:
            parts[-1].append(token)
    return parts


def _joins(before: Token, token: Token) -> bool:
    """Keep a number such as 1.5 in one token."""
    return bool(re.fullmatch(r"\d*\.\w*", before.text + token.text))


def _argument(tokens: list[Token]) -> tuple[str, list[Token]]:
    if tokens and tokens[-1].text.upper() in ("OUTPUT", "OUT") and tokens[0].slot + tokens[-2:][0].slot > -2:
        tokens = tokens[:-1]
    named = len(tokens) > 2 and tokens[0].text.startswith("@") and tokens[1].text == "="
    return (tokens[0].text[1:], tokens[2:]) if named else ("", tokens)


def _write_call(call: _Call, first_output: int, dialect: Dialect) -> list[Token]:
    if dialect is Dialect.SQLITE:
        raise StepError("SQLite has no stored procedures", permanent=True)
    mssql, space = dialect is Dialect.MSSQL, Token(Kind.BLANK, " ")
    arguments: list[Token] = []
    for name, value in call.arguments:
        if name and dialect is Dialect.MYSQL:
            raise StepError(
                "MySQL cannot pass arguments by name; leave the names out, or use stored_procedure=True", permanent=True
            )
        arguments += lex(", " if arguments else "") + lex((f"@{name} = " if mssql else f"{name} => ") if name else "")
        arguments += [each for token in value for each in (space, token)][1:]
        if mssql and any(token.slot >= first_output for token in value):
            arguments += lex(" OUTPUT")
    if mssql:
        return [*lex("EXEC "), *([call.result, *lex(" = ")] if call.result else []), *call.name, space, *arguments]
    head = [*lex("SELECT "), call.result] if call.result else lex("CALL ")
    return [*head, *call.name, *lex("("), *arguments, *lex(")")]
