"""The path inside ``${...}``: Jayway's JSONPath, without the leading ``$.``."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from airflow_ssis_provider.exceptions import ExpressionError

Key = str | int

_KEY = re.compile(
    r"""\.(?P<name>[^.\[*(\s][^.\[(\s]*)(?=[.\[]|\Z)
      | \.?\[\s*(?: (?P<index>-?\d{1,18}) | '(?P<single>[^']*)' | "(?P<double>[^"]*)" )\s*\]""",
    re.VERBOSE,
)
_CALL = re.compile(r"\.(\w+)\(\)")


def _of_numbers(function: Callable[[list[float]], float]) -> Callable[[Any], float | None]:
    def apply(value: Any) -> float | None:
        numbers = [item for item in value if type(item) in (int, float)] if isinstance(value, list) else []
        return float(function(numbers)) if numbers else None

    return apply


def _length(value: Any) -> int | None:
    return len(value) if isinstance(value, list | dict) else None


_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "length": _length,
    "size": _length,
    "keys": lambda value: list(value) if isinstance(value, dict) else None,
    "first": lambda value: walk(value, (0,)),
    "last": lambda value: walk(value, (-1,)),
    "min": _of_numbers(min),
    "max": _of_numbers(max),
    "sum": _of_numbers(sum),
    "avg": _of_numbers(lambda numbers: sum(numbers) / len(numbers)),
}


@dataclass(frozen=True)
class JsonPath:
    """
    A path, cut where it stops naming a single value.

    :param rest: a function, or a query with wildcards, slices or filters
    """

    text: str
    keys: tuple[Key, ...]
    rest: str

    def finisher(self) -> Callable[[Any], Any]:
        """Return the function that applies ``rest`` to the value at ``keys``."""
        if not self.rest:
            return lambda value: value
        if (call := _CALL.fullmatch(self.rest)) and call[1] in _FUNCTIONS:
            return _FUNCTIONS[call[1]]
        import jsonpath

        try:
            query = jsonpath.compile("$" + re.sub(r"(?<!\.)\.\[", "[", self.rest))
        except jsonpath.JSONPathError as error:
            message = f"the path cannot be read ({error.args[0]}); a JSON_JQ_TRANSFORM task can do the same"
            raise ExpressionError(message, f"${{{self.text}}}") from None
        # The library would read text as a JSON document.
        return lambda value: query.findall(value) if isinstance(value, list | dict) else []


@lru_cache(maxsize=4096)
def parse_path(text: str) -> JsonPath:
    bare = text.strip().removeprefix("$")
    source = bare if bare.startswith((".", "[")) else f".{bare}"
    keys: list[Key] = []
    position = 0
    while found := _KEY.match(source, position):
        key = found[found.lastgroup or 0]
        keys.append(int(key) if found["index"] else key)
        position = found.end()
    return JsonPath(text, tuple(keys), source[position:])


def walk(value: Any, keys: Iterable[Key]) -> Any:
    """Follow keys into a value. What is not there is None."""
    for key in keys:
        if isinstance(key, str):
            value = value.get(key) if isinstance(value, dict) else None
        else:
            value = value[key] if isinstance(value, list) and -len(value) <= key < len(value) else None
    return value
