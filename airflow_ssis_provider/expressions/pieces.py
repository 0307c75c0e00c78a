"""Takes the text that an expression gives apart again, into what its author wrote and what came from variables."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from airflow_ssis_provider.expressions import nodes
from airflow_ssis_provider.expressions.symbols import Expression, Values
from airflow_ssis_provider.expressions.types import STRINGS


class Piece(NamedTuple):
    """
    :param is_data: it came from a variable
    :param sources: if a function made it, the texts that went into that
    """

    text: str
    is_data: bool = False
    sources: tuple[str, ...] = ()


def pieces(expression: Expression, values: Values) -> list[Piece]:
    """The expression must give text that is not NULL."""
    return list(_pieces(expression.tree, expression, values)) or [Piece(expression.run(values), True)]


def history_key(key: str) -> str:
    """Name the value that says how an assignment put a variable's text together."""
    return f"{key}/pieces"


def assigned_pieces(key: str, values: Values) -> list[Piece]:
    known = [Piece(*piece) for piece in values.get(history_key(key), ())]
    return known if known and "".join(piece.text for piece in known) == values[key] else [Piece(values[key], True)]


def _pieces(node: nodes.SyntaxNode, expression: Expression, values: Values) -> Iterator[Piece]:
    code = expression.parts[node]
    if code.type.kind not in STRINGS:
        return
    if isinstance(node, nodes.Chain):
        for operand in node.operands:
            yield from _pieces(operand, expression, values)
    elif isinstance(node, nodes.Conditional):
        arms = zip(node.operands[::2], node.operands[1::2], strict=False)
        taken = next((arm for test, arm in arms if expression.parts[test].run(values)), node.operands[-1])
        yield from _pieces(taken, expression, values)
    elif code.source:
        yield from pieces(code.source, values) if code.source.run(values) is not None else [Piece("", True)]
    elif isinstance(node, nodes.VariableName) and code.key:
        yield from assigned_pieces(code.key, values)
    elif isinstance(node, nodes.Literal | nodes.VariableName):
        yield Piece(code.run(values), isinstance(node, nodes.VariableName))
    else:
        texts = (each for each in node.operands if expression.parts[each].type.kind in STRINGS)
        given = (each for each in texts if expression.parts[each].run(values) is not None)
        inner = [piece for each in given for piece in _pieces(each, expression, values) if piece.is_data]
        yield Piece(code.run(values), not code.constant, tuple(t for p in inner for t in (p.text, *p.sources)))
