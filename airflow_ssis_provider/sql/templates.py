"""
The templates that translation targets share. ``{0}``, ``{1}`` and so on are operands, which need no parentheses.

A target adds its own under the names that ``translation/`` asks for. Where it has none, that construct is refused.
"""

from __future__ import annotations

# The fraction times 2 ** 62 is exact as a float, and fits in a whole number.
EXACT_FLOAT = (
    "(CAST({whole} AS {integer}) + CAST(CAST(({{0}} - {whole}) * 4611686018427387904e0 AS {integer}) AS {decimal})"
    " / 4611686018427387904)"
)
SHARED = {
    "whole quotient": "({0} / {1})",
    **{name: f"{name.upper()}({{0}})" for name in ("abs", "sign", "floor", "ceiling", "reverse")},
    "power": "POWER({0}, {1})",
    "square root": "SQRT({0})",
    "joined": "({0})",
    "between joined": " || ",
    "length": "CHAR_LENGTH({0})",
    "right": "RIGHT({0}, {1})",
    "repeated": "REPEAT({0}, {1})",
    "date": "CAST({0} AS date)",
    "time": "CAST({0} AS time(6))",
    "ascending": "{0}",
    "descending": "{0} DESC",
    "OUTPUT in INSERT": " RETURNING {0}",
    "OUTPUT in DELETE": " RETURNING {0}",
    "drop temporary": "DROP TABLE",
}
