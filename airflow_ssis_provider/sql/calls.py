"""Reads the call of a stored procedure, so that a dialect can write it in its own way and get its outputs back."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.markers import Signature
from airflow_ssis_provider.sql.tokens import SqlToken, TokenKind, lex, without_blanks

if TYPE_CHECKING:
    from airflow_ssis_provider.sql.dialect import Dialect

_PART = r"""(?:[\w$#]+|\[[^\]]+\]|"[^"]+"|`[^`]+`)"""
_NAME = re.compile(rf"{_PART}(?:\.\.?{_PART})*")
SPACE = SqlToken(TokenKind.BLANK, " ")

CallPart = tuple[list[SqlToken], tuple[int, ...]]  # a statement, and the slots that the columns of its last result fill


class ProcedureCall(NamedTuple):
    name: list[SqlToken]
    arguments: list[tuple[str, list[SqlToken]]]  # each with its name, if it is passed by name
    result: SqlToken | None  # the marker for the return value

    def listed(self, naming: str) -> list[SqlToken]:
        """Write the arguments with commas between them. ``naming`` is the format for a name."""
        tokens: list[SqlToken] = []
        for name, value in self.arguments:
            tokens += lex(", " if tokens else "") + lex(naming.format(name) if name else "")
            tokens += [each for token in value for each in (SPACE, token)][1:] or lex("DEFAULT")
        return tokens


class Outputs(NamedTuple):
    """A statement that has output markers."""

    statement: list[SqlToken]
    initial: dict[int, SqlToken]  # by slot, what each output starts from: a marker, or NULL
    result: SqlToken | None  # the marker for the return value
    signature: Signature

    def as_result(self) -> list[CallPart]:
        """For a call that itself answers with a row of its outputs, or of its return value."""
        if self.result and len(self.initial) > 1:
            raise StepError("in this database a routine has either a return value or outputs", permanent=True)
        return [([self.initial.get(t.slot, t) for t in self.statement if t is not self.result], tuple(self.initial))]

    def as_variables(self) -> tuple[list[SqlToken], list[SqlToken]]:
        """Give the statement with a variable ``@ssis_<slot>`` for each output, and a query that reads them."""
        held = [lex(f"@ssis_{token.slot}")[0] if token.slot in self.initial else token for token in self.statement]
        return held, lex(f"SELECT {', '.join(f'@ssis_{slot} AS ssis_{slot}' for slot in self.initial)}")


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


def call_parts(
    statement: list[SqlToken], signature: Signature, seeds: dict[int, int], dialect: Dialect
) -> list[CallPart]:
    """Turn a statement into those that this dialect needs. ``seeds`` gives the input that an output starts from."""
    call = _read_call(without_blanks(statement), dialect.exec_words)
    if call:
        statement = dialect.write_call(call, len(signature.inputs))
    elif dialect.speaks_tsql:
        statement = _without_escapes(statement, dialect, len(signature.inputs))
    outputs = {
        slot: SqlToken(TokenKind.MARKER, "?", seeds[slot]) if slot in seeds else SqlToken(TokenKind.WORD, "NULL")
        for slot in (token.slot for token in statement if token.slot >= len(signature.inputs))
    }
    if not outputs:
        return [(statement, ())]
    return dialect.read_outputs(Outputs(statement, outputs, call.result if call else None, signature))


def _without_escapes(batch: list[SqlToken], dialect: Dialect, first_output: int) -> list[SqlToken]:
    """Rewrite each ``{call ...}`` among the statements of a batch."""
    written: list[SqlToken] = []
    starts: list[int] = []
    for token in batch:
        starts += [len(written)] * (token.text == "{")
        written.append(token)
        if (
            token.text == "}"
            and starts
            and (call := _read_call(without_blanks(written[(start := starts.pop()) :]), ()))
        ):
            written[start:] = [SPACE, *dialect.write_call(call, first_output), SPACE]
    return written


def _read_call(tokens: list[SqlToken], exec_words: tuple[str, ...]) -> ProcedureCall | None:
    """Read ODBC's ``{? = call name(...)}`` or T-SQL's ``EXEC ? = name ...``, which may be all of a statement."""
    while tokens and tokens[-1].text == ";":
        tokens = tokens[:-1]
    words = [token.text.upper() for token in tokens]
    escape = words[:1] == ["{"] and words[-1] == "}" and "CALL" in words[1:4]
    if not escape and "".join(words[:1]) not in exec_words:
        return None
    result = tokens[1] if words[2:3] == ["="] else None
    rest = tokens[(3 if result else 1) + escape : len(tokens) - escape]
    end = 1
    while end < len(rest) and "." in (rest[end].text, rest[end - 1].text):
        end += 1
    name, rest = rest[:end], rest[end:]
    named = name and name[0].kind in (TokenKind.WORD, TokenKind.QUOTED)
    if escape and "CALL" in words[4:]:  # there are several
        return None
    if escape:
        rest = rest[1:-1]
    elif not named or (rest and rest[0].text in ("(", "using", "USING")):
        return None
    arguments = [_argument(part) for part in _split_at_commas(rest)]
    simple = all(len(value) <= 1 + (value[0].text in "+-") for _, value in arguments if value)
    native = words[0] == "EXECUTE" and not (result or arguments)  # runs a prepared statement
    return ProcedureCall(name, arguments, result) if escape or (simple and not native) else None


def _split_at_commas(tokens: list[SqlToken]) -> list[list[SqlToken]]:
    parts: list[list[SqlToken]] = [[]] if tokens else []
    depth = 0
    for token in tokens:
        depth += (token.text == "(") - (token.text == ")")
        if token.text == "," and not depth:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def _argument(tokens: list[SqlToken]) -> tuple[str, list[SqlToken]]:
    if len(tokens) > 1 and tokens[-2].kind is TokenKind.MARKER and tokens[-1].text.upper() in ("OUTPUT", "OUT"):
        tokens = tokens[:-1]  # the step's outputs say which markers are outputs
    named = len(tokens) > 2 and tokens[0].text.startswith("@") and tokens[1].text == "="
    return (tokens[0].text[1:], tokens[2:]) if named else ("", tokens)
