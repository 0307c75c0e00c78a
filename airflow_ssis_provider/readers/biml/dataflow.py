"""
Reads the transformations of a Biml ``Dataflow``.

Biml leaves most columns to be found from the database, and maps them by name. Here that happens when the flow runs.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from airflow_ssis_provider import dataflow
from airflow_ssis_provider.dataflow import Column
from airflow_ssis_provider.dataflow.base import ERROR, NO_MATCH, OUTPUT, Component
from airflow_ssis_provider.model.settings import Expr
from airflow_ssis_provider.readers.biml.flow_parts import FlowElement, flat_file, stated_type
from airflow_ssis_provider.readers.biml.names import last_part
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
    elements = task.source.element.findall("{*}Transformations/*")
    ports = _ports(elements)
    return flows.data_flow(task, {_Transformation(each, task, ports): _READERS.get(tag(each)) for each in elements})


def _ports(elements: list[Element]) -> dict[str, tuple[str, str]]:
    """Give the component and the output behind each ``OutputPathName``."""
    ports: dict[str, tuple[str, str]] = {}
    for element in elements:
        name = element.get("Name", "")
        ports |= {f"{name}.{path}": (name, output) for path, output in _OUTPUTS.items()}
        paths = [path.get("Name", "") for path in element.iterfind("{*}OutputPaths/*")]
        for path in paths:
            component = flows.output_component(name, path, len(paths)) if tag(element) == "Aggregate" else name
            output = flows.case_name(path) if tag(element) == "ConditionalSplit" else OUTPUT
            ports[f"{name}.{path}"] = (component, output)
        if tag(element) == "Aggregate" and paths:
            ports[f"{name}.Output"] = ports[f"{name}.{paths[0]}"]
    return ports


class _Transformation(FlowElement):
    def __init__(self, element: Element, task: TaskReader, ports: dict[str, tuple[str, str]]) -> None:
        super().__init__(element, task)
        self._ports = ports

    def port(self, path: FlowElement | None) -> tuple[str, str]:
        """Name the output that an input path reads. With no path, it is that of the transformation before."""
        previous = self.element.getprevious()
        name = path.text("OutputPathName") if path else "" if previous is None else f"{previous.get('Name', '')}.Output"
        if (found := last_part(name, self._ports)) is None:
            raise self.unsupported("broken", f"its input {name!r} is not the output of a transformation")
        return self._ports[found]

    def receiver(self) -> dict[str, Any]:
        return {"name": self.name, "input": self.port(self.child("InputPath"))}

    def sql_settings(self) -> dict[str, Any]:
        names = [self.text(name) for name in ("ConnectionName", "OleDbConnectionName", "Connection")]
        return self.task.sql_settings(next(filter(None, names), ""))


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
    raise part.unsupported("input", "it names neither a table nor a query in a way that is supported")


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


def _database_source(part: _Transformation) -> Component:
    parameters = [(row.text("Name"), row.variable()) for row in part.rows("Parameters")]
    return dataflow.DatabaseSource(
        name=part.name,
        **part.sql_settings(),
        **_rowset(part),
        **part.dispositions(),
        parameters=flows.in_marker_order(parameters),
        rename=_renames(part),
    )


def _excel_source(part: _Transformation) -> Component:
    workbook = flows.workbook(part.task, part.text("ConnectionName"), **_rowset(part))
    workbook.setdefault("locale", part.locale)
    return dataflow.ExcelSource(name=part.name, **workbook, **part.dispositions(), rename=_renames(part))


def _flat_file_source(part: _Transformation) -> Component:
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


def _derived_columns(part: _Transformation) -> Component:
    columns = {}
    for column in part.rows("Columns"):
        column.ignore("ReplaceExisting")  # a column replaces the one of its name, if there is one
        columns[column.text("Name")] = Column(stated_type(column), expression=column.content, **column.dispositions())
    return dataflow.DerivedColumn(**part.receiver(), **part.dispositions(), columns=columns, locale=part.locale)


def _data_conversion(part: _Transformation) -> Component:
    columns = {}
    for column in part.rows("Columns"):
        source, kind = column.text("SourceColumn"), stated_type(column)
        if kind is None:
            raise part.unsupported("DataType", f"it does not say what {source!r} is to become; give it a DataType")
        converted = Column(kind, source=source, fast_parse=column.flag("FastParse"), **column.dispositions())
        columns[column.text("TargetColumn") or source] = converted
    return dataflow.DataConversion(**part.receiver(), **part.dispositions(), columns=columns, locale=part.locale)


def _lookup(part: _Transformation) -> Component:
    if part.text("CacheConnectionName"):
        raise part.unsupported("Lookup in a cache file", "a lookup through a cache connection is not supported")
    cache = part.choice("CacheMode", {"Full": True, "Partial": False, "None": False})
    if cache:
        part.ignore("ParameterizedQuery", "Parameters")
    return dataflow.Lookup(
        **part.receiver(),
        **part.sql_settings(),
        **_rowset(part),
        **part.dispositions() | part.choice("NoMatchBehavior", _NO_MATCH),
        keys=dict(_mappings(part, "Inputs")),
        columns={target: source for source, target in _mappings(part, "Outputs") if target},
        cache=cache,
        unique=part.flag("TreatDuplicateKeysAsError") and cache,
        nulls_equal=cache,
    )


def _conditional_split(part: _Transformation) -> Component:
    cases = {}
    for path in part.rows("OutputPaths"):
        child = path.child("Expression")
        text = child.content if child else path.text("Expression")
        cases[flows.case_name(path.text("Name"))] = Column(expression=text, **path.dispositions())
    return dataflow.ConditionalSplit(**part.receiver(), **part.dispositions(), cases=cases, locale=part.locale)


def _row_count(part: _Transformation) -> Component:
    return dataflow.RowCount(**part.receiver(), variable=part.variable())


def _multicast(part: _Transformation) -> Component:
    part.ignore("OutputPaths")
    return dataflow.Multicast(**part.receiver())


def _union_all(part: _Transformation) -> Component:
    paths = part.rows("InputPaths")
    mappings = [{target: source for source, target in _renames(path).items()} for path in paths]
    return dataflow.UnionAll(name=part.name, inputs=list(map(part.port, paths)), mappings=mappings)


class _SortKey(NamedTuple):
    position: int
    name: str
    descending: bool
    ignore_case: bool


def _sort(part: _Transformation) -> Component:
    path = part.child("InputPath")
    if not part.flag("AutoPassThrough", True):
        raise part.unsupported("Sort", "leaving out columns in a Sort is not supported")
    keys: list[_SortKey] = []
    for place, column in enumerate([*part.rows("Columns"), *(path.rows("Columns") if path else ())], 1):
        name, position = column.text("SourceColumn"), column.number("SortKeyPosition")
        if column.text("TargetColumn") not in ("", name) or not column.flag("IsUsed", True):
            raise part.unsupported("Sort", "renaming or leaving out a column in a Sort is not supported")
        descending = column.choice("SortOrder", {"Asc": False, "Desc": True}) or position < 0
        if (flags := {flag.content for flag in column.rows("ComparisonFlags")}) - {"IgnoreCase"}:
            raise part.unsupported("comparison flags", "of the comparison flags, only IgnoreCase is supported")
        if column.flag("Sort") or position:
            keys.append(_SortKey(abs(position) or place, name, descending, bool(flags)))
    if len({key.ignore_case for key in keys}) > 1:
        raise part.unsupported("comparison flags", "IgnoreCase is supported only on all keys or on none")
    return dataflow.Sort(
        **part.receiver(),
        by=[key.name for key in sorted(keys)],
        descending=[key.name for key in keys if key.descending],
        distinct=part.flag("EliminateDuplicates"),
        ignore_case=any(key.ignore_case for key in keys),
    )


def _aggregate(part: _Transformation) -> list[Component]:
    found: list[Component] = []
    for path in (paths := part.rows("OutputPaths")):
        columns = {}
        for column in path.rows("Columns"):
            source, function = column.text("SourceColumn"), column.choice("Operation", _FUNCTIONS)
            counts_rows = column.text("Operation").lower() == "countall"
            columns[column.text("TargetColumn") or source] = Column(
                source=None if counts_rows else source, function=function
            )
        name = flows.output_component(part.name, path.text("Name"), len(paths))
        found.append(flows.aggregate(part.receiver() | {"name": name}, columns))
    return found


def _merge_join(part: _Transformation) -> Component:
    left, right = part.child("LeftInputPath"), part.child("RightInputPath")
    if left is None or right is None:
        raise part.unsupported("broken", "it needs a LeftInputPath and a RightInputPath")
    return dataflow.MergeJoin(
        name=part.name,
        left=part.port(left),
        right=part.port(right),
        keys={key.text("LeftColumn"): key.text("RightColumn") for key in part.rows("JoinKeys")},
        how=part.choice("JoinType", _JOINS),
        nulls_equal=part.flag("TreatNullsAsEqual", True),
        left_rename=_renames(left),
        right_rename=_renames(right),
    )


def _command(part: _Transformation) -> Component:
    rowset = _rowset(part)
    if "sql" not in rowset:
        raise part.unsupported("input", "a command needs SQL")
    parameters = []
    for row in part.rows("Parameters"):
        row.choice("Direction", {"Input": None})
        row.ignore("DataType", "Length", "Precision", "Scale", "CodePage")
        parameters.append((row.text("TargetColumn"), row.text("SourceColumn")))
    settings = {**part.receiver(), **part.sql_settings(), **rowset, **part.dispositions()}
    return dataflow.DatabaseCommand(**settings, parameters=flows.in_marker_order(parameters))


def _auto_mapped(part: FlowElement) -> dict[str, Any]:
    mappings = list(_mappings(part))
    columns = {target: source for source, target in mappings if target}
    return {"columns": columns, "auto_map": True, "omit": [source for source, target in mappings if not target]}


def _database_destination(part: _Transformation) -> Component:
    rowset = _rowset(part, "Output")
    if "table" not in rowset:
        raise part.unsupported("AccessMode", "a destination that is a query is not supported")
    fast = part.title in ("OleDbDestination", "SqlServerDestination") and part.flag("UseFastLoadIfAvailable", True)
    return dataflow.DatabaseDestination(
        **part.receiver(),
        **part.sql_settings(),
        **rowset,
        **part.dispositions(),
        **_auto_mapped(part),
        keep_nulls=part.flag("KeepNulls") or not fast,
        keep_identity=part.flag("KeepIdentity"),
        fast_load=fast,
    )


def _flat_file_destination(part: _Transformation) -> Component:
    header = part.child("Header")
    return dataflow.FlatFileDestination(
        **part.receiver(),
        **flat_file(part, reading=False)[0],
        **_auto_mapped(part),
        overwrite=part.flag("Overwrite", True),
        preamble=part.expression("Header") or (header.content if header else part.text("Header")),
    )


def _recordset_destination(part: _Transformation) -> Component:
    columns = {target: source for source, target in _mappings(part) if target}
    return dataflow.RecordsetDestination(**part.receiver(), variable=part.variable(), columns=columns or None)


_READERS: Mapping[str, flows.Read[_Transformation]] = {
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
