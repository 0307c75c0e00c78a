"""SSIS's Data Flow Task: rows that stream from sources, through transforms, to destinations."""

from airflow_ssis_provider.dataflow.components.aggregate import Aggregate
from airflow_ssis_provider.dataflow.components.conditional_split import ConditionalSplit
from airflow_ssis_provider.dataflow.components.data_conversion import DataConversion
from airflow_ssis_provider.dataflow.components.database_command import DatabaseCommand
from airflow_ssis_provider.dataflow.components.database_destination import DatabaseDestination
from airflow_ssis_provider.dataflow.components.database_source import DatabaseSource
from airflow_ssis_provider.dataflow.components.derived_column import DerivedColumn
from airflow_ssis_provider.dataflow.components.excel_source import ExcelSource
from airflow_ssis_provider.dataflow.components.flat_file_destination import FlatFileDestination
from airflow_ssis_provider.dataflow.components.flat_file_source import FlatFileSource
from airflow_ssis_provider.dataflow.components.lookup import Lookup
from airflow_ssis_provider.dataflow.components.merge_join import MergeJoin
from airflow_ssis_provider.dataflow.components.multicast import Multicast
from airflow_ssis_provider.dataflow.components.recordset_destination import RecordsetDestination
from airflow_ssis_provider.dataflow.components.row_count import RowCount
from airflow_ssis_provider.dataflow.components.sort import Sort
from airflow_ssis_provider.dataflow.components.union_all import UnionAll
from airflow_ssis_provider.dataflow.flow import DataFlow
from airflow_ssis_provider.dataflow.schema import Column

__all__ = [
    "Aggregate",
    "Column",
    "ConditionalSplit",
    "DataConversion",
    "DataFlow",
    "DatabaseCommand",
    "DatabaseDestination",
    "DatabaseSource",
    "DerivedColumn",
    "ExcelSource",
    "FlatFileDestination",
    "FlatFileSource",
    "Lookup",
    "MergeJoin",
    "Multicast",
    "RecordsetDestination",
    "RowCount",
    "Sort",
    "UnionAll",
]
