"""
Reads the transformations of a Biml ``Dataflow``.

Biml leaves most columns to be found from the database, and maps them by name. Here that happens when the flow runs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from airflow_ssis_provider import dataflow
from airflow_ssis_provider.dataflow import Column
from airflow_ssis_provider.dataflow.base import ERROR, NO_MATCH, OUTPUT, Component
from airflow_ssis_provider.model.settings import Expr
from airflow_ssis_provider.readers.biml.flow_parts import FlowElement, column_type, flat_file
from airflow_ssis_provider.readers.biml.names import last_part
from airflow_ssis_provider.readers.package import Unsupported
from airflow_ssis_provider.readers.ssis import flows
from airflow_ssis_provider.readers.ssis.task import TaskReader
from airflow_ssis_provider.readers.xml import Element, tag

_OUTPUTS = {"Output": OUTPUT, "Match": OUTPUT, "Default": OUTPUT, "NoMatch": NO_MATCH, "Error": ERROR}
_NO_MATCH = {
    "FailComponent": {},
    "IgnoreFailure": {"on_error": "ignore"},
    "RedirectRowsToErrorOutput": {"on_error": "redirect"},
    "RedirectRowsToNoMatchOutput": {"no_match": "redirect"},
}
_FUNCTIONS = {
    "GroupBy": None,
    "Count": "count",
    "CountAll": "count",
    "CountDistinct": "count_distinct",
    "Sum": "sum",
    "Average": "average",
    "Minimum": "min",
    "Maximum": "max",
}
_JOINS = {"InnerJoin": "inner", "LeftOuterJoin": "left", "FullOuterJoin": "full"}


def read_data_flow(task: TaskReader) -> dataflow.DataFlow:
    task.ignore(*flows.TUNING, "BlobTempStoragePath")
    elements = task.source.element.findall("{*}Transformations/*")
    flows.refuse_components([(each.get("Name", ""), tag(each)) for each in elements if tag(each) not in _READERS])
    flow = _OutputPaths(elements)
    components: list[Component] = []
    for element in elements:
        part = FlowElement(element, task)
        with flows.naming(part.name):
            made = _READERS[tag(element)](part, flow)
            part.finish()
        components += [made] if isinstance(made, Component) else made
        flow.previous = part.name
    return dataflow.DataFlow(components=components)


class _OutputPaths:
    """Knows the output behind each ``OutputPathName``."""

    def __init__(self, elements: list[Element]) -> None:
        self.previous = ""
        self._ports: dict[str, tuple[str, str]] = {}
        for element in elements:
            name = element.get("Name", "")
            self._ports |= {f"{name}.{path}": (name, output) for path, output in _OUTPUTS.items()}
            paths = [path.get("Name", "") for path in element.iterfind("{*}OutputPaths/*")]
            for path in paths:
                component = flows.output_component(name, path, len(paths)) if tag(element) == "Aggregate" else name
                output = flows.case_name(path) if tag(element) == "ConditionalSplit" else OUTPUT
                self._ports[f"{name}.{path}"] = (component, output)
            if tag(element) == "Aggregate" and paths:
                self._ports[f"{name}.Output"] = self._ports[f"{name}.{paths[0]}"]

    def port(self, path: FlowElement | None) -> tuple[str, str]:
        name = f"{self.previous}.Output" if path is None else path.text("OutputPathName")
        if (found := last_part(name, self._ports)) is None:
            raise Unsupported("Data Flow: broken", f"its input {name!r} is not the output of a transformation")
        return self._ports[found]

    def receiver(self, part: FlowElement) -> dict[str, Any]:
        return {"name": part.name, "input": self.port(part.child("InputPath"))}


def _sql(part: FlowElement) -> dict[str, Any]:
    names = [part.text(name) for name in ("ConnectionName", "OleDbConnectionName", "Connection")]
    return flows.sql_settings(part.task, next(filter(None, names), ""))


def _rowset(part: FlowElement, direction: str = "Input") -> dict[str, Any]:
    """Read where a component's rows are, as ``sql`` or ``table``."""
    if child := part.child(f"Direct{direction}"):
        return {"sql": part.expression("SqlCommand") or child.content}
    if child := part.child(f"Variable{direction}"):
        return {"sql": Expr(f"@[{child.variable()}]")}
    if child := part.child(f"TableFromVariable{direction}"):
        return {"table": Expr(f"@[{child.variable()}]")}
    if child := part.child(f"ExternalTable{direction}"):
        return {"table": part.expression("OpenRowset", "TableOrViewName", "TableName") or child.text("Table")}
    if child := part.child(f"Table{direction}"):
        # Biml's path to a table of its own model: its database, its schema and its name.
        return {"table": ".".join(f"[{name}]" for name in child.text("TableName").split(".")[-2:])}
    raise Unsupported("Data Flow: input", "it names neither a table nor a query in a way that is supported")


def _mappings(part: FlowElement | None, holder: str = "Columns") -> Iterator[tuple[str, str]]:
    """Yield the source and the target of each column. The target of one that is not used is empty."""
    for column in part.rows(holder) if part else ():
        source = column.text("SourceColumn")
        target = column.text("TargetColumn") or source
        column.ignore("SortKeyPosition")
        yield source, target if column.flag("IsUsed", True) else ""


def _renames(part: FlowElement | None) -> dict[str, str]:
    """A column that is not used gets a name that nothing will map."""
    return {source: target or f"{source} (not used)" for source, target in _mappings(part) if source != target}


def _database_source(part: FlowElement, flow: _OutputPaths) -> Component:
    parameters = [(row.text("Name"), row.variable()) for row in part.rows("Parameters")]
    return dataflow.DatabaseSource(
        name=part.name,
        **_sql(part),
        **_rowset(part),
        **part.dispositions(),
        parameters=flows.in_marker_order(parameters),
        rename=_renames(part),
    )


def _excel_source(part: FlowElement, flow: _OutputPaths) -> Component:
    workbook = flows.workbook(part.task, part.text("ConnectionName"), **_rowset(part))
    return dataflow.ExcelSource(name=part.name, **workbook, **part.dispositions(), rename=_renames(part))


def _flat_file_source(part: FlowElement, flow: _OutputPaths) -> Component:
    layout, fields = flat_file(part, reading=True)
    renames = _renames(part)
    return dataflow.FlatFileSource(
        name=part.name,
        **layout,
        **part.dispositions(),
        columns={renames.get(name, name): field for name, field in fields.items()},
        retain_nulls=part.flag("RetainNulls"),
        short_rows=True,
        file_name_column=part.text("FileNameColumnName") or None,
        error_row_column="Flat File Source Error Output Column",
    )


def _derived_columns(part: FlowElement, flow: _OutputPaths) -> Component:
    columns = {}
    for column in part.rows("Columns"):
        kind = column_type(column)
        replaces = column.flag("ReplaceExisting") and "DataType" not in column.element.attrib
        columns[column.text("Name")] = Column(
            None if replaces else kind, expression=column.content, **column.dispositions()
        )
    return dataflow.DerivedColumn(**flow.receiver(part), **part.dispositions(), columns=columns, locale=part.locale)


def _data_conversion(part: FlowElement, flow: _OutputPaths) -> Component:
    columns = {
        column.text("TargetColumn") or column.text("SourceColumn"): Column(
            column_type(column),
            source=column.text("SourceColumn"),
            fast_parse=column.flag("FastParse"),
            **column.dispositions(),
        )
        for column in part.rows("Columns")
    }
    return dataflow.DataConversion(**flow.receiver(part), **part.dispositions(), columns=columns, locale=part.locale)


def _lookup(part: FlowElement, flow: _OutputPaths) -> Component:
    if part.text("CacheConnectionName"):
        raise Unsupported("Data Flow: Lookup in a cache file", "a lookup through a cache connection is not supported")
    cache = part.choice("CacheMode", {"Full": True, "Partial": False, "None": False})
    if cache:
        part.ignore("ParameterizedQuery", "Parameters")
    return dataflow.Lookup(
        **flow.receiver(part),
        **_sql(part),
        **_rowset(part),
        **part.dispositions() | part.choice("NoMatchBehavior", _NO_MATCH),
        keys=dict(_mappings(part, "Inputs")),
        columns={target: source for source, target in _mappings(part, "Outputs") if target},
        cache=cache,
        unique=part.flag("TreatDuplicateKeysAsError") and cache,
        nulls_equal=cache,
    )


def _conditional_split(part: FlowElement, flow: _OutputPaths) -> Component:
    cases = {}
    for path in part.rows("OutputPaths"):
        child = path.child("Expression")
        text = child.content if child else path.text("Expression")
        cases[flows.case_name(path.text("Name"))] = Column(expression=text, **path.dispositions())
    return dataflow.ConditionalSplit(**flow.receiver(part), **part.dispositions(), cases=cases, locale=part.locale)


def _row_count(part: FlowElement, flow: _OutputPaths) -> Component:
    return dataflow.RowCount(**flow.receiver(part), variable=part.variable())


def _multicast(part: FlowElement, flow: _OutputPaths) -> Component:
    part.ignore("OutputPaths")
    return dataflow.Multicast(**flow.receiver(part))


def _union_all(part: FlowElement, flow: _OutputPaths) -> Component:
    paths = part.rows("InputPaths")
    mappings = [{target: source for source, target in _renames(path).items()} for path in paths]
    return dataflow.UnionAll(name=part.name, inputs=list(map(flow.port, paths)), mappings=mappings)


def _sort(part: FlowElement, flow: _OutputPaths) -> Component:
    path = part.child("InputPath")
    if not part.flag("AutoPassThrough", True):
        raise Unsupported("Data Flow: Sort", "leaving out columns in a Sort is not supported")
    keys = []
    for place, column in enumerate([*part.rows("Columns"), *(path.rows("Columns") if path else ())], 1):
        name, position = column.text("SourceColumn"), column.number("SortKeyPosition")
        if column.text("TargetColumn") not in ("", name) or not column.flag("IsUsed", True):
            raise Unsupported("Data Flow: Sort", "renaming or leaving out a column in a Sort is not supported")
        descending = column.choice("SortOrder", {"Asc": False, "Desc": True}) or position < 0
        if (flags := {flag.content for flag in column.rows("ComparisonFlags")}) - {"IgnoreCase"}:
            raise Unsupported("Data Flow: comparison flags", "of the comparison flags, only IgnoreCase is supported")
        if column.flag("Sort") or position:
            keys.append((abs(position) or place, name, descending, bool(flags)))
    if len({key[3] for key in keys}) > 1:
        raise Unsupported("Data Flow: comparison flags", "IgnoreCase is supported only on all keys or on none")
    return dataflow.Sort(
        **flow.receiver(part),
        by=[key[1] for key in sorted(keys)],
        descending=[key[1] for key in keys if key[2]],
        distinct=part.flag("EliminateDuplicates"),
        ignore_case=any(key[3] for key in keys),
    )


def _aggregate(part: FlowElement, flow: _OutputPaths) -> list[Component]:
    found: list[Component] = []
    for path in (paths := part.rows("OutputPaths")):
        columns = {}
        for column in path.rows("Columns"):
            source, function = column.text("SourceColumn"), column.choice("Operation", _FUNCTIONS)
            counts_rows = column.text("Operation") == "CountAll"
            columns[column.text("TargetColumn") or source] = Column(
                source=None if counts_rows else source, function=function
            )
        name = flows.output_component(part.name, path.text("Name"), len(paths))
        found.append(flows.aggregate(flow.receiver(part) | {"name": name}, columns))
    return found


def _merge_join(part: FlowElement, flow: _OutputPaths) -> Component:
    left, right = part.child("LeftInputPath"), part.child("RightInputPath")
    if left is None or right is None:
        raise Unsupported("Data Flow: broken", "it needs a LeftInputPath and a RightInputPath")
    return dataflow.MergeJoin(
        name=part.name,
        left=flow.port(left),
        right=flow.port(right),
        keys={key.text("LeftColumn"): key.text("RightColumn") for key in part.rows("JoinKeys")},
        how=part.choice("JoinType", _JOINS),
        nulls_equal=part.flag("TreatNullsAsEqual", True),
        left_rename=_renames(left),
        right_rename=_renames(right),
    )


def _command(part: FlowElement, flow: _OutputPaths) -> Component:
    rowset = _rowset(part)
    if "sql" not in rowset:
        raise Unsupported("Data Flow: input", "a command needs SQL")
    parameters = []
    for row in part.rows("Parameters"):
        row.choice("Direction", {"Input": None})
        row.ignore("DataType", "Length", "Precision", "Scale", "CodePage")
        parameters.append((row.text("TargetColumn"), row.text("SourceColumn")))
    settings = {**flow.receiver(part), **_sql(part), **rowset, **part.dispositions()}
    return dataflow.DatabaseCommand(**settings, parameters=flows.in_marker_order(parameters))


def _auto_mapped(part: FlowElement) -> dict[str, Any]:
    mappings = list(_mappings(part))
    columns = {target: source for source, target in mappings if target}
    return {"columns": columns, "auto_map": True, "omit": [source for source, target in mappings if not target]}


def _database_destination(part: FlowElement, flow: _OutputPaths) -> Component:
    rowset = _rowset(part, "Output")
    if "table" not in rowset:
        raise Unsupported("Data Flow: AccessMode", "a destination that is a query is not supported")
    fast = tag(part.element) in ("OleDbDestination", "SqlServerDestination") and part.flag(
        "UseFastLoadIfAvailable", True
    )
    return dataflow.DatabaseDestination(
        **flow.receiver(part),
        **_sql(part),
        **rowset,
        **part.dispositions(),
        **_auto_mapped(part),
        keep_nulls=part.flag("KeepNulls") or not fast,
        keep_identity=part.flag("KeepIdentity"),
    )


def _flat_file_destination(part: FlowElement, flow: _OutputPaths) -> Component:
    header = part.child("Header")
    return dataflow.FlatFileDestination(
        **flow.receiver(part),
        **flat_file(part, reading=False)[0],
        **_auto_mapped(part),
        overwrite=part.flag("Overwrite", True),
        preamble=part.expression("Header") or (header.content if header else part.text("Header")),
    )


def _recordset_destination(part: FlowElement, flow: _OutputPaths) -> Component:
    columns = {target: source for source, target in _mappings(part) if target}
    return dataflow.RecordsetDestination(**flow.receiver(part), variable=part.variable(), columns=columns or None)


_READERS: Mapping[str, Callable[[FlowElement, _OutputPaths], Component | list[Component]]] = {
    **dict.fromkeys(("OleDbSource", "AdoNetSource", "OdbcSource"), _database_source),
    "ExcelSource": _excel_source,
    "FlatFileSource": _flat_file_source,
    "DerivedColumns": _derived_columns,
    "DataConversion": _data_conversion,
    "Lookup": _lookup,
    "ConditionalSplit": _conditional_split,
    "RowCount": _row_count,
    "Multicast": _multicast,
    "UnionAll": _union_all,
    "Sort": _sort,
    "Aggregate": _aggregate,
    "MergeJoin": _merge_join,
    "OleDbCommand": _command,
    **dict.fromkeys(
        ("OleDbDestination", "AdoNetDestination", "OdbcDestination", "SqlServerDestination"), _database_destination
    ),
    "FlatFileDestination": _flat_file_destination,
    "RecordsetDestination": _recordset_destination,
}
