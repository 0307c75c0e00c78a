"""Finds the markers in SQL, and gives each the position of its value."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.tokens import SqlToken, TokenKind

_CALLS = ("EXEC", "EXECUTE")
_TYPES = {
    bool: "Boolean",
    int: "Int32",
    float: "Double",
    Decimal: "Decimal",
    str: "String",
    datetime: "DateTime",
    date: "Date",
}
_STARTS = frozenset({"SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "SET", "IF", "WHILE", "BEGIN", ";", "PRINT"})


def key(name: str) -> str:
    """Give a parameter's name as it is compared: without its @, its namespace or its case."""
    return name.strip("@[]").rpartition("::")[2].casefold()


def _type_of(value: object) -> str | None:
    name = next((name for kind, name in _TYPES.items() if isinstance(value, kind)), None)
    return "Int64" if name == "Int32" and isinstance(value, int) and value.bit_length() > 31 else name


@dataclass(frozen=True)
class Signature:
    """
    What a step offers its SQL. Slots number the inputs, then the outputs, then the return value.

    :param inputs: the name that each input answers to, if any
    :param ordered: the inputs were given as a list
    :param outputs: for each output, its position among all ``?`` or its name, and its variable's type
    :param returns: the type of the variable for the return value
    :param types: the type of each input that is a variable
    :param declared: the slots of outputs, each with the type of the procedure's parameter, where that is known
    """

    inputs: tuple[str, ...] = ()
    ordered: bool = True
    outputs: tuple[tuple[int | str, str], ...] = ()
    returns: str | None = None
    types: tuple[str | None, ...] = ()
    declared: tuple[tuple[int, str], ...] = ()

    @property
    def return_slot(self) -> int:
        return len(self.inputs) + len(self.outputs)

    def typed_by(self, values: Sequence[object]) -> Signature:
        """Give each input whose type is not declared that of its value."""
        types = (
            _type_of(value) if declared in (None, "Object") else declared
            for declared, value in zip(self.types, values, strict=True)
        )
        return replace(self, types=tuple(types))

    def output_type(self, slot: int) -> str:
        return str(self.returns) if slot == self.return_slot else self.outputs[slot - len(self.inputs)][1]


def mark(tokens: list[SqlToken], signature: Signature, operator: bool) -> tuple[list[SqlToken], dict[int, int]]:
    """
    Return the tokens with slots in their markers, and for each output that is an input too, that input's slot.

    :param operator: the dialect also has an operator ``?``
    """
    places = [place for place, token in enumerate(tokens) if token.kind is not TokenKind.BLANK]
    words = [tokens[place].text.upper() for place in places]
    questions = [place for place in places if tokens[place].kind is TokenKind.MARKER]
    if operator and not (signature.ordered and (signature.return_slot or signature.returns)):
        questions = [place for place in questions if not _follows_operand(tokens, place)]
    returned = {places[number]: signature.return_slot for number in _return_markers(words)} if signature.returns else {}
    if questions:
        slots, seeds = _by_position(questions, signature, returned)
    else:
        variables = [places[number] for number in _variables(words) if places[number] not in returned]
        names = {place: key(tokens[place].text) for place in variables if tokens[place].kind is TokenKind.VARIABLE}
        slots, seeds = _by_name(names, signature)
    if signature.returns and not returned:
        raise StepError("return_value needs EXEC ? = name, {? = call name} or stored_procedure=True", permanent=True)
    slots |= returned
    marked = [
        SqlToken(TokenKind.MARKER, token.text, slots[place])
        if place in slots
        else SqlToken(TokenKind.SIGN, "?")
        if token.kind is TokenKind.MARKER or token.text == "??"
        else token
        for place, token in enumerate(tokens)
    ]
    return marked, seeds


def _follows_operand(tokens: list[SqlToken], place: int) -> bool:
    """Tell ``a ? b`` from ``a = ?`` and ``limit ?``, by the operands on both sides."""
    near = [t for t in tokens[max(place - 2, 0) : place + 3] if t.kind is not TokenKind.BLANK]
    return len(near) == 3 and all(t.kind is not TokenKind.SIGN or t.text in "()" for t in near) and near[0].text != "("


def _by_position(
    places: list[int], signature: Signature, returned: dict[int, int]
) -> tuple[dict[int, int], dict[int, int]]:
    if signature.inputs and not signature.ordered:
        raise StepError("the SQL has ? markers, so parameters must be a list", permanent=True)
    given = len(signature.inputs)
    slots = dict(returned)
    for slot, (position, _) in enumerate(signature.outputs, given):
        if not isinstance(position, int) or not 0 <= position < len(places):
            raise StepError(f"outputs names {position!r}, but the ? markers are 0 to {len(places) - 1}", permanent=True)
        slots[places[position]] = slot
    # The list may leave out the markers that only receive a value, or give them all a value to start with.
    choices = ([p for p in places if p not in slots], [p for p in places if p not in returned], places)
    fed = next((choice for choice in choices if len(choice) == given), None)
    if fed is None:
        raise StepError(f"the SQL has {len(choices[0])} ? markers to fill, but parameters has {given}", permanent=True)
    seeds = {slots[place]: slot for slot, place in enumerate(fed) if place in slots}
    return {place: slot for slot, place in enumerate(fed)} | slots, seeds


def _by_name(variables: dict[int, str], signature: Signature) -> tuple[dict[int, int], dict[int, int]]:
    inputs = {name: slot for slot, name in enumerate(signature.inputs)}
    outputs = {key(str(name)): slot for slot, (name, _) in enumerate(signature.outputs, len(signature.inputs))}
    known, used = inputs | outputs, set(variables.values())
    # ADO.NET lets a parameter go unused. But if the SQL also has a name with no value, one of them is misspelt.
    needed = known if signature.ordered or used - set(known) or not used else outputs
    if unused := [name for name in needed if name not in used]:
        which = f"@{unused[0]}" if unused[0] else "an expression, which needs a ?"
        raise StepError(f"the SQL has no ? markers, and no marker for {which}", permanent=True)
    slots = {place: known[name] for place, name in variables.items() if name in known}
    return slots, {slot: inputs[name] for name, slot in outputs.items() if name in inputs}


def _return_markers(words: list[str]) -> Iterator[int]:
    for number in range(1, len(words) - 1):
        if words[number - 1] in (*_CALLS, "{") and words[number][0] in "?@" and words[number + 1] == "=":
            yield number


def _variables(words: list[str]) -> list[int]:
    """Find each ``@name``, other than those that the SQL declares and the argument names of a procedure."""
    found, declared, clause, depth = [], set(), "", 0
    for number, word in enumerate(words):
        depth += (word == "(") - (word == ")")
        if word in (*_CALLS, "DECLARE") or (word in _STARTS and not depth):
            clause = word
        if word[0] != "@" or word.startswith("@@") or len(word) == 1:
            continue
        if clause == "DECLARE" and not depth and words[number - 1] in ("DECLARE", ","):
            declared.add(word)
        elif not (clause in _CALLS and words[number + 1 : number + 2] == ["="] and words[number - 1] not in _CALLS):
            found.append(number)
    return [number for number in found if words[number] not in declared]
