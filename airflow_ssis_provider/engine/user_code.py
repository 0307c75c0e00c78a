"""What can be told about a user's function without running it."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

_DEPTH = 3
_SSIS = ("SSIS", None)  # stands for the instructions that load ``ssis``
_SUBSCRIPTS = ("BINARY_SUBSCR", "BINARY_OP")  # the second from Python 3.14
_GROWS = ("append", "extend", "add")
_LOADS = ("LOAD_FAST", "LOAD_DEREF")


@dataclass
class Assignments:
    """
    :param names: the variables that the code is seen to assign
    :param reads: those that it is seen to read
    :param added: those that it adds to, as with ``+=`` or ``append``
    :param replaced: those that it assigns in any other way
    :param inspected: those that it reads for any other purpose
    :param complete: it is seen neither to assign others, nor to end its loop
    """

    names: set[str] = field(default_factory=set)
    reads: set[str] = field(default_factory=set)
    added: set[str] = field(default_factory=set)
    replaced: set[str] = field(default_factory=set)
    inspected: set[str] = field(default_factory=set)
    complete: bool = True

    def read(self, name: str, attribute: Any) -> None:
        """:param attribute: what the next instruction names"""
        self.reads.add(name)
        (self.added if attribute in _GROWS else self.inspected).add(name)


def assignments(functions: Iterable[Any]) -> Assignments:
    """Find what these functions, and the helpers that they name, do with ``ssis``."""
    found = Assignments()
    for given in functions:
        function, *helpers = _with_helpers(given)
        if not isinstance(function, FunctionType):
            found.complete &= isinstance(function, BuiltinFunctionType)
            continue
        code = function.__code__
        _scan(code, _holder(code), found)
        passes_on = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS) or function is not given
        found.complete &= not (passes_on or "BreakLoop" in function.__globals__)
        for helper in helpers:
            if isinstance(helper, FunctionType):
                _scan(helper.__code__, "ssis", found)
    return found


def only_reads(function: Any) -> set[str] | None:
    """Name the variables that a function reads, or return None unless its result follows from those alone."""
    if (
        not isinstance(function, FunctionType)
        or function.__closure__
        or function.__defaults__
        or function.__kwdefaults__
    ):
        return None
    found, code = Assignments(), function.__code__
    _scan(code, _holder(code), found)
    operations = (each.opname for inner in _with_inner(code) for each in dis.get_instructions(inner))
    outward = any(operation.startswith(("CALL", "IMPORT")) or "GLOBAL" in operation for operation in operations)
    return found.reads if found.complete and not outward else None


def uses_heapq(function: Any) -> bool:
    """``heapq`` changes a list without calling its methods."""
    return any(
        "heapq" in _names(each.__code__)
        if isinstance(each, FunctionType)
        else getattr(each, "__module__", None) == "_heapq"
        for each in _with_helpers(function)
    )


def _holder(code: CodeType) -> str:
    """A loop's own functions get ``ssis`` as their first argument, whatever they call that."""
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return parameters[0] if parameters and {"ssis", "self"}.isdisjoint(parameters) else "ssis"


def _with_helpers(given: Any) -> list[Any]:
    function = getattr(given, "func", None) or getattr(given, "__func__", given)  # a partial, or a method
    found, level = [function], [function]
    for _ in range(_DEPTH):
        named = {id(each): each for user in level if isinstance(user, FunctionType) for each in _helpers(user)}
        level = [each for each in named.values() if not any(each is known for known in found)]
        found += level
    return found


def _helpers(function: FunctionType) -> list[Any]:
    names, scope = _names(function.__code__), function.__globals__
    used = [scope[name] for name in names & scope.keys()]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it has no value yet
            used.append(cell.cell_contents)
    used += [vars(each).get(name) for each in used if isinstance(each, ModuleType) for name in names]
    return [each for each in used if isinstance(each, FunctionType | BuiltinFunctionType)]


def _names(code: CodeType) -> set[str]:
    return {name for each in _with_inner(code) for name in (*each.co_names, *each.co_freevars)}


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _scan(outer: CodeType, holder: str, found: Assignments) -> None:
    """Any use of ``ssis`` that is not recognised, as on a newer Python, leaves the findings incomplete."""
    for code in _with_inner(outer):
        found.complete &= {"BreakLoop", "get_current_context"}.isdisjoint((*code.co_names, *code.co_freevars))
        if holder not in (*code.co_varnames, *code.co_cellvars, *code.co_freevars) and "ssis" not in code.co_consts:
            continue
        steps = _instructions(code, holder)
        found.complete &= ("LOAD_CONST", "ssis") not in steps  # as in context.get("ssis")
        for place in (place for place, step in enumerate(steps) if step == _SSIS):
            match [steps[place - 1], *steps[place + 1 : place + 3]]:
                case (
                    [_, ("STORE_ATTR", name), _]
                    | [_, ("COPY", _), ("LOAD_ATTR", name)]  # +=
                    | [_, ("LOAD_CONST", name), ("STORE_SUBSCR" | "COPY", _)]
                    | [("LOAD_GLOBAL", "setattr"), ("LOAD_CONST", name), _]
                ):
                    found.names.add(name)
                    is_augmented = "COPY" in (steps[place + 1][0], steps[place + 2][0])
                    (found.added if is_augmented else found.replaced).add(name)
                case [_, ("LOAD_ATTR" | "LOAD_METHOD", name), _] if not name.startswith("_"):
                    found.read(name, steps[place + 2][1])
                case [_, ("LOAD_CONST", name), (operation, _)] if operation in _SUBSCRIPTS:
                    found.read(name, steps[place + 3][1])
                case _:
                    found.complete = False


def _instructions(code: CodeType, holder: str) -> list[tuple[str, Any]]:
    steps: list[tuple[str, Any]] = []
    for each in dis.get_instructions(code):
        operation, argument = each.opname, each.argval
        if "_FAST" in operation and isinstance(argument, tuple):  # two in one, from Python 3.13
            steps.append(_SSIS if operation.startswith(_LOADS) and argument[0] == holder else ("LOCAL", None))
            operation, argument = "LOAD_FAST" if "_LOAD_FAST" in operation else "STORE_FAST", argument[1]
        if operation in _SUBSCRIPTS and steps[-1] == ("LOAD_CONST", "ssis"):  # context["ssis"]
            steps[-1] = _SSIS
        elif operation != "EXTENDED_ARG":
            steps.append(_SSIS if operation.startswith(_LOADS) and argument == holder else (operation, argument))
    return steps
