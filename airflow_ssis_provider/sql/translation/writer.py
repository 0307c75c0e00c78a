"""Writes the target's SQL from its templates, and holds a translated expression with its T-SQL type."""

from __future__ import annotations

import re
from dataclasses import dataclass
from decimal import Decimal

from airflow_ssis_provider.sql.dialect import Dialect, TranslationTarget
from airflow_ssis_provider.sql.translation.types import INT, MOMENTS, NULL, TEXTS, NotTranslated, Type

MARKER = "ssis_value_"  # with its slot, it stands for a marker until the SQL is complete
TOO_DEEP = "an expression that is so deeply nested"
_LONGEST = 1 << 20


@dataclass(frozen=True)
class Value:
    """
    :param sql: it can be an operand without more parentheses
    :param constant: its value, if it is a literal
    :param bare: the same with no conversion, if it is a parameter or a column
    :param native: the database compares it as T-SQL does, but for finding more texts equal
    """

    sql: str
    type: Type
    constant: int | Decimal | str | None = None
    bare: str = ""
    native: bool = False

    def __str__(self) -> str:
        return self.sql

    @property
    def kind(self) -> str:
        return self.type.kind

    @property
    def is_marker(self) -> bool:
        return self.bare.startswith(MARKER)

    @property
    def is_fixed(self) -> bool:
        """It is the same in every row. In ORDER BY, a database might take it for a position."""
        return self.constant is not None or self.is_marker or bool(re.fullmatch(r"[-()\d.]+|NULL", self.sql))


def whole(number: int) -> Value:
    return Value(f"({number})" if number < 0 else str(number), INT, number)


class Writer:
    def __init__(self, dialect: Dialect, target: TranslationTarget) -> None:
        self.dialect, self.target, self.quote = dialect, target, dialect.quote

    def __call__(self, template: str, *parts: object) -> str:
        if template not in self.target.templates:
            raise NotTranslated(template)
        return self.target.templates[template].format(*parts)

    def has(self, template: str) -> bool:
        return template in self.target.templates

    def maybe(self, template: str, sql: object, *more: object) -> str:
        """Use a template that only some databases need."""
        return self(template, sql, *more) if self.has(template) else str(sql)

    def if_needed(self, template: str, *parts: object) -> list[str]:
        """Give what only some databases need."""
        return [self(template, *parts)] if self.has(template) else []

    def fold(self, name: str) -> str:
        """Spell the name of something new."""
        return name.lower() if self.target.lower_case or name.startswith("#") else name

    def name(self, name: str) -> str:
        return self.quote(self.fold(name))

    def text(self, text: str) -> str:
        doubled = text.replace("\\", "\\\\") if self.target.backslashes else text
        return "'" + doubled.replace("'", "''") + "'"

    def type_name(self, of: Type) -> str:
        names = self.target.type_names
        if not (name := (of.size is None and names.get(f"{of.kind}(max)")) or names.get(of.kind)):
            raise NotTranslated(f"the type {of}")
        return name.format(of.size, of.scale)

    def typed(self, sql: str, of: Type) -> str:
        """Give a type to a literal or a marker, if this database needs to be told."""
        if not self.has("typed") or of.kind not in self.target.type_names:
            return sql
        return self("typed", sql, self.type_name(of.varying(None) if of.kind in TEXTS else of))

    def joined(self, *parts: object) -> str:
        return self("joined", self("between joined").join(map(str, parts))) if parts[1:] else str(parts[0])

    def matches(self, text: object, pattern: str) -> str:
        return self("matches", text, self.text(self("whole pattern", pattern)))

    def checked(self, sql: object, wrong: str, fault: str) -> str:
        """Make the statement fail where T-SQL's would."""
        if fault in self.target.raises:
            return str(sql)
        if len(wrong) > _LONGEST:  # each check repeats its operand
            raise NotTranslated(TOO_DEEP)
        return f"CASE WHEN {self('fail', f'({wrong})', self.text(fault))} THEN NULL ELSE {sql} END"

    def key(self, value: Value) -> str:
        """Give what is equal for two values exactly if T-SQL finds them equal."""
        if value.kind in TEXTS:
            return self("folded", f"RTRIM({value})")
        return self.maybe(f"key of {'moment' if value.kind in MOMENTS else value.kind}", value)

    def group_key(self, value: Value) -> str:
        is_long = value.kind in TEXTS and (value.type.size or 999) > 250
        return self.maybe("group of long text", self.key(value)) if is_long else self.key(value)

    def sort_key(self, value: Value) -> str:
        if value.kind in ("uniqueidentifier", "other"):
            raise NotTranslated(f"the order of values of type {value.type}")
        if value.kind == "unknown":
            return self("order of unknown types", value)
        return self("sort key", self.key(value), value) if value.kind in TEXTS else self.key(value)

    def any_of(self, value: Value) -> Value:
        """Give one of a group's values, which differ at most in spelling."""
        plain = value.type == NULL or (self.key(value) == value.sql and value.bare)
        if plain or value.kind in ("uniqueidentifier", "other"):
            return value
        return Value(self("any bit", value) if value.kind == "bit" else f"MIN({value})", value.type)

    def stored(self, sql: str) -> str:
        """Check SQL that the database will keep, and run for other clients too."""
        if re.search(r"\bssis_[a-z]+\(|COLLATE ssis_|\bssis_value_\d", sql):
            raise NotTranslated("a view, a default or a check that computes in this way")
        return sql
