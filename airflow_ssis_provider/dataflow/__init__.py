"""SSIS's Data Flow Task: rows that stream from sources, through transforms, to destinations."""

from importlib import import_module
from typing import TYPE_CHECKING

# Each is imported when it is first used, so that a DAG pays only for the components that it has.
_MODULES = {
    "Aggregate": "components.aggregate",
    "Column": "schema",
    "ConditionalSplit": "components.conditional_split",
    "DataConversion": "components.data_conversion",
    "DataFlow": "flow",
    "DatabaseCommand": "components.database_command",
    "DatabaseDestination": "components.database_destination",
    "DatabaseSource": "components.database_source",
    "DerivedColumn": "components.derived_column",
    "ExcelSource": "components.excel_source",
    "FlatFileDestination": "components.flat_file_destination",
    "FlatFileSource": "components.flat_file_source",
    "Lookup": "components.lookup",
    "MergeJoin": "components.merge_join",
    "Multicast": "components.multicast",
    "RecordsetDestination": "components.recordset_destination",
    "RowCount": "components.row_count",
    "Sort": "components.sort",
    "UnionAll": "components.union_all",
}

if TYPE_CHECKING:
    from .components.aggregate import Aggregate as Aggregate
    from .components.conditional_split import ConditionalSplit as ConditionalSplit
    from .components.data_conversion import DataConversion as DataConversion
    from .components.database_command import DatabaseCommand as DatabaseCommand
    from .components.database_destination import DatabaseDestination as DatabaseDestination
    from .components.database_source import DatabaseSource as DatabaseSource
    from .components.derived_column import DerivedColumn as DerivedColumn
    from .components.excel_source import ExcelSource as ExcelSource
    from .components.flat_file_destination import FlatFileDestination as FlatFileDestination
    from .components.flat_file_source import FlatFileSource as FlatFileSource
    from .components.lookup import Lookup as Lookup
    from .components.merge_join import MergeJoin as MergeJoin
    from .components.multicast import Multicast as Multicast
    from .components.recordset_destination import RecordsetDestination as RecordsetDestination
    from .components.row_count import RowCount as RowCount
    from .components.sort import Sort as Sort
    from .components.union_all import UnionAll as UnionAll
    from .flow import DataFlow as DataFlow
    from .schema import Column as Column
else:
    __all__ = list(_MODULES)

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
