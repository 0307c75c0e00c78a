"""Tells a title from the header below it, when no setting names the columns."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

SEARCHED_ROWS = 50
DATA = re.compile(r"\s*[-+]?\d[-\d.,/: ]*")


def header_below(first: Sequence[Any], rows: Iterable[tuple[int, Sequence[Any]]]) -> int | None:
    """Give the number of a later row that is the likelier header. pandas leaves only the first name blank."""
    if all(map(is_filled, first[1:])):
        return None
    for number, row in rows:
        if len(row) >= len(first) and all(map(is_filled, row)):
            return number if all(isinstance(each, str) and not DATA.fullmatch(each) for each in row) else None
    return None


def is_filled(cell: Any) -> bool:
    return cell is not None and not (isinstance(cell, str) and not cell.strip())
