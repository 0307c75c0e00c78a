"""Lists what a database holds, from its catalogue. Columns have OLE DB's names."""

from __future__ import annotations

from typing import Any

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.dialect import POSITIONS
from airflow_ssis_provider.sql.rows import Rows
from airflow_ssis_provider.sql.session import Session

CatalogRow = dict[str, Any]

_ORDER = (
    *("CATALOG_NAME", "SCHEMA_NAME", "TABLE_SCHEMA", "TABLE_NAME", "FK_TABLE_SCHEMA", "FK_TABLE_NAME", "FK_NAME"),
    *("PROCEDURE_SCHEMA", "PROCEDURE_NAME", "NAME", "ORDINAL_POSITION", "ORDINAL"),
)


def catalog_rows(session: Session, rowset: str, wanted: dict[str, Any], called: str) -> list[CatalogRow]:
    """
    List one kind of thing, in name order.

    :param wanted: values that columns must have, in any letter case unless some have it exactly; None is any
    :param called: the user's word for the kind
    """
    if rowset not in session.dialect.catalog:
        raise StepError(f"{session.name!r} is a {session.dialect.name} database, which has no {called}", permanent=True)
    found: list[CatalogRow] = []

    def read(rows: Rows) -> None:
        names = [name.upper() for name in rows.columns]
        found.extend(dict(zip(names, row, strict=True)) for row in rows)

    session.execute(session.dialect.catalog[rowset], read=read)
    kept = [entry for entry in found if entry.get("TABLE_NAME") != POSITIONS]
    for name, value in wanted.items():
        if value == "" and not session.driver.ssis_rules:  # in SSIS it means any
            raise StepError(f"{name} is empty, so which {called} are meant? For all, leave it out", permanent=True)
        if value not in (None, ""):
            alike = [entry for entry in kept if str(entry.get(name)).casefold() == str(value).casefold()]
            kept = [entry for entry in alike if entry.get(name) == value] or alike
    return sorted(kept, key=lambda entry: [entry[name] for name in _ORDER if name in entry])
