"""The mappings of a Foreach that was given none: each of its variables takes the column of its name."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Protocol, cast, runtime_checkable

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.user_code import assignments
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.nodes import Loop
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.model.variables import Variable, qualify, shorten

WHOLE_ITEM = -1

ColumnKey = int | str  # a position or a name

_MISSPELT = 0.8  # how alike two names must be for one to pass for the other
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_SHOWN = 20
_ON_PURPOSE = "mappings={} if it needs nothing from its items"


@runtime_checkable
class Sampled(Protocol):
    """An enumerator that may know before the run what its items are like."""

    def sample(self) -> Recordset:
        """Give items like those of a run, or only the names of their columns. With neither, nothing is known."""


class ByName:
    """
    Tells the variables that wait for a column from those that the loop has for its own use.

    Make it once the loop's steps and handlers are compiled.
    """

    def __init__(self, ctx: CompileContext, enumerator: Any) -> None:
        ctx = cast(Loop, ctx.node).as_written or ctx  # a test must map what the DAG would
        declared = {shorten(qualify(name)): ctx.variable(name) for name in ctx.node.variables}
        self.variables = {name: variable for name, variable in declared.items() if not variable.symbol.read_only}
        if not self.variables:
            raise ctx.refuse(
                'it has no variable to take its items; give it variables={"name": ""}, '
                f'mappings={{0: "name"}} for one that is declared outside it, or {_ON_PURPOSE}'
            )
        assigned = set(map(qualify, assignments(ctx.functions).names))
        self._unwritten = [
            name
            for name, variable in self.variables.items()
            if variable.symbol.key not in ctx.writes and variable.symbol.name not in assigned
        ]
        # These would never hold anything, so they cannot be meant as constants.
        self.waiting = [name for name in self._unwritten if _is_blank(self.variables[name])]
        outer = (ctx.scope.lookup(name) for name in ctx.scope.names() if name.startswith("User::"))
        self._blank_outside = {
            shorten(each.symbol.name).casefold(): shorten(each.symbol.name)
            for each in outer
            if each
            and _is_blank(each)
            and not (each.symbol.read_only or each.declaration.persist or ctx.owns(each.symbol.key))
        }
        self.sample = enumerator.sample() if isinstance(enumerator, Sampled) else Recordset()

    def named(self, items: Recordset) -> Recordset:
        """Give the items the names that only their enumerator or their class knows, so that these are stored too."""
        columns = self.sample.columns or (getattr(items[0], "_fields", ()) if items else ())
        if items.columns or not columns:
            return items
        for item in items:
            if not isinstance(item, Sequence) or (len(item), getattr(item, "_fields", columns)) != (
                len(columns),
                columns,
            ):
                raise _mistake(f"not all its items have the columns {_listed(columns)}; give it items of one kind")
        return Recordset(items, columns)

    def mappings(self, items: Recordset) -> list[tuple[ColumnKey, str]]:
        if items.columns:
            return self._to_columns(items.columns)
        keys: dict[Any, None] = {}
        width = 0
        for item in items:
            if isinstance(item, Mapping):
                keys |= dict.fromkeys(item)
            elif isinstance(item, list | tuple):
                width = max(width, len(item))
        if keys:
            return self._to_columns([key for key in keys if isinstance(key, str)], alike_are_one=True)
        return [self._to_whole(width)] if items else []

    def check_given(self, pairs: Sequence[tuple[ColumnKey, str]], columns: Sequence[str]) -> None:
        """With ``mappings``, no variable takes a column by its name, which is easily overlooked."""
        mapped = {shorten(qualify(name.strip("@[]"))) for _, name in pairs}
        for name in (name for name in self.waiting if name not in mapped):
            if column := next((column for column in columns if column.casefold() == name.casefold()), None):
                raise _mistake(
                    f"variable {name!r} is named as a column, but mappings leaves it out, so it would stay blank; "
                    f"give mappings={dict(pairs) | {column: name}}"
                )

    def _to_columns(self, columns: Sequence[str], *, alike_are_one: bool = False) -> list[tuple[ColumnKey, str]]:
        """:param alike_are_one: the names come from several dicts, each of which may spell them in its own way"""
        found: dict[str, str] = {}
        for name in self.variables:
            own = name.rpartition("::")[2]
            alike = [column for column in columns if column.casefold() == own.casefold()]
            matches = [column for column in alike if column == own] or alike
            if len(matches) > 1 and not alike_are_one:
                raise _mistake(
                    f"variable {name!r} could take any of {len(matches)} columns of that name; give them names of "
                    f"their own, or say which with mappings={{{columns.index(matches[0])}: {name!r}}}"
                )
            if matches:
                found[name] = own if alike_are_one else matches[0]
        taken = {column.casefold() for column in found.values()}
        spare = {column.casefold(): column for column in columns if column.casefold() not in taken}
        for name in (name for name in self.variables if name not in found):
            if _near(name, spare, _MISSPELT) or name in self.waiting or (not found and name in self._unwritten):
                raise self._no_column(name, columns, spare, found)
        for column in sorted(spare.keys() & self._blank_outside.keys()):
            name = self._blank_outside[column]
            mappings = {each: variable for variable, each in found.items()} | {spare[column]: name}
            raise _mistake(
                f"variable {name!r} is named as a column, but is declared outside the loop, and so would not take it; "
                f"give mappings={mappings}, or leave {name!r} out of those if that is meant"
            )
        if not found:
            raise _mistake(
                f"none of its variables is named as a column, and the columns are {_listed(columns)}; "
                f"add one that is, or give {_ON_PURPOSE}"
            )
        return [(column, name) for name, column in found.items()]

    def _no_column(self, name: str, columns: Sequence[str], spare: dict[str, str], found: dict[str, str]) -> StepError:
        near = _near(name, spare, 0.6)
        whole = self.variables[name].type.name == "Object" and not found
        guess: ColumnKey = near[0] if near else WHOLE_ITEM if whole else next(iter(spare.values()), "its_column")
        mappings = {column: each for each, column in found.items()} | {guess: name}
        return _mistake(
            f"variable {name!r} has no column of its name, and would keep its initial value; the columns are "
            f"{_listed(columns)}. {f'Did you mean {near[0]!r}? ' if near else ''}Name the two alike, or give mappings, "
            f"as in mappings={mappings}. A variable that mappings leaves out keeps its value"
        )

    def _to_whole(self, width: int) -> tuple[ColumnKey, str]:
        """:param width: the most values in an item, if any is a list or a tuple"""
        # Python code fills a list or a dict without assigning it.
        single = [name for name in self._unwritten if not isinstance(self.variables[name].initial, list | dict | set)]
        names = single or self._unwritten
        if (
            not self.waiting
        ):  # one with a value of its own may be a constant, and the item meant for one that is written
            names = [
                *names,
                *(
                    name
                    for name, each in self.variables.items()
                    if names and _is_blank(each) and each.type.name == self.variables[names[0]].type.name
                ),
            ]
        if len(names) == 1 and (not width or self.variables[names[0]].type.name == "Object"):
            return WHOLE_ITEM, names[0]
        if len(names) == 1 and width == 1:
            return 0, names[0]
        if not names:
            problem = "its steps write each of its variables, so none is clearly for the item"
        elif len(names) > 1:
            problem = f"it cannot tell what {' and '.join(map(repr, names))} should take"
        else:
            problem = f"variable {names[0]!r} cannot hold the {width} values of one"
        places = dict(enumerate((names or list(self.variables))[: width or 1]))
        raise _mistake(
            f"its items have no column names, and {problem}; give mappings by position, as in mappings={places}"
            + ("" if names else f", or {_ON_PURPOSE}")
        )


def _near(name: str, spare: Mapping[str, str], likeness: float) -> list[str]:
    """Find the unused column that a variable may have been meant for, as ``name`` for ``customer_name``."""
    words = {column: {word.casefold() for word in _WORD.findall(column)} for column in spare.values()}
    longer = [column for column, own in words.items() if name.casefold() in own]
    return [spare[each] for each in get_close_matches(name.casefold(), spare, 1, likeness)] or longer[:1]


def check_hiding(ctx: CompileContext) -> None:
    """Call it once the enumerator is compiled, which must not read a blank variable in place of an outer one."""
    for name in ctx.node.variables if not ctx.ssis_rules else ():
        own = ctx.variable(name)
        hides = ctx.parent and ctx.parent.scope.lookup(name)
        if hides and own.symbol.key in ctx.inputs and _is_blank(own):
            raise ctx.refuse(
                f"it finds its items with {name!r}, but its own variable of that name, which is still blank then, "
                "hides the outer one; rename one of them"
            )


def _is_blank(variable: Variable) -> bool:
    return variable.initial is None or (variable.type.name != "Object" and variable.initial == variable.type.default)


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(map(repr, columns[:_SHOWN])) + (", …" if len(columns) > _SHOWN else "")


def _mistake(message: str) -> StepError:
    return StepError(message, permanent=True, fatal=True)
