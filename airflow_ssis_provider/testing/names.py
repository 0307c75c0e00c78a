"""Finds what a name in a test's arguments means."""

from __future__ import annotations

from collections.abc import Mapping
from difflib import get_close_matches
from typing import TypeVar

from airflow_ssis_provider.exceptions import DefinitionError

T = TypeVar("T")

_LISTED = 10


def look_up(name: str, known: Mapping[str, T], argument: str, kind: str, within: str = "") -> T:
    """
    A name is whole, or else it is the end of just one whole name, as ``save`` is of ``days.save``.

    :param within: the path of the container that runs alone, whose own names come first
    """
    for whole in (f"{within}.{name}", name):
        if whole in known:
            return known[whole]
    fitting = [whole for whole in known if whole.endswith(f".{name}")]
    if len(fitting) == 1:
        return known[fitting[0]]
    if fitting:
        raise DefinitionError(f"{argument}: {name!r} could be {' or '.join(map(repr, fitting))}; write it in full")
    ends = {whole.rpartition(".")[2]: whole for whole in known}
    near = get_close_matches(str(name), known) or [ends[end] for end in get_close_matches(str(name), ends)]
    if near:
        hint = f"did you mean {' or '.join(map(repr, near))}?"
    else:
        hint = f"there are {', '.join(list(known)[:_LISTED]) or 'none'}{', ...' if len(known) > _LISTED else ''}"
    raise DefinitionError(f"{argument}: there is no {kind} {name!r}; {hint}")


def is_within(path: str, container: str) -> bool:
    return not container or f"{path}.".startswith(f"{container}.")
