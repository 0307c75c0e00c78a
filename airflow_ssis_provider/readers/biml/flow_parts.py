"""The elements of a Biml data flow, its column types and its flat-file formats."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from airflow_ssis_provider.dataflow import Column
from airflow_ssis_provider.expressions import DataType
from airflow_ssis_provider.model.settings import Expr
from airflow_ssis_provider.readers.biml.names import variable_name
from airflow_ssis_provider.readers.package import Unsupported
from airflow_ssis_provider.readers.ssis import flows
from airflow_ssis_provider.readers.ssis.objects import truth
from airflow_ssis_provider.readers.ssis.task import TaskReader
from airflow_ssis_provider.readers.xml import Element, attributes, content, tag

# These guide the compiler, or tune speed, memory and locking.
_HARMLESS = frozenset(
    """
    AllowImplicitStringConversion AlwaysUseDefaultCodePage Annotations AutoExtendFactor BatchSize CacheSizeX64
    CacheSizeX86 CheckConstraints CommandTimeout CountDistinctKeyScale CountDistinctKeys DefaultCodePage EscapeQualifier
    FastLoadOptions FireTriggers GroupByKeyScale GroupByKeys Guid IsBig LocaleId MaxBuffersPerInput
    LogicalDisplayFolder MaximumInsertCommitSize MaximumThreads Name NoMatchCachePercentage SsisName SsisSafeName
    TableLock Timeout UseSqlBulkCopy ValidateExternalMetadata
    """.split()  # noqa: SIM905
)
_KINDS = {
    "Int32": "I4",
    "Int16": "I2",
    "Int64": "I8",
    "SByte": "I1",
    "Byte": "UI1",
    "UInt16": "UI2",
    "UInt32": "UI4",
    "UInt64": "UI8",
    "Single": "R4",
    "Double": "R8",
    "Currency": "CY",
    "Decimal": "NUMERIC",
    "VarNumeric": "NUMERIC",
    "AnsiString": "STR",
    "AnsiStringFixedLength": "STR",
    "String": "WSTR",
    "StringFixedLength": "WSTR",
    "Xml": "NTEXT",
    "Binary": "BYTES",
    "Boolean": "BOOL",
    "Guid": "GUID",
    "Date": "DBDATE",
    "Time": "DBTIME2",
    "DateTime": "DBTIMESTAMP",
    "DateTime2": "DBTIMESTAMP2",
    "DateTimeOffset": "DBTIMESTAMPOFFSET",
}
_DELIMITERS = {
    "crlf": "\r\n",
    "cr": "\r",
    "lf": "\n",
    "comma": ",",
    "semicolon": ";",
    "colon": ":",
    "tab": "\t",
    "verticalbar": "|",
    "unitseparator": "\x1f",
    "space": " ",
    "none": "",
}


class FlowElement:
    """An element that notes which attributes and children were read, so that ``finish`` can refuse the rest."""

    def __init__(self, element: Element, task: TaskReader) -> None:
        self.element = element
        self.task = task
        self.name: str = element.get("Name", "")
        self.content = content(element).strip()
        self._asked: set[str] = set()
        self._parts: dict[Element, FlowElement] = {}

    @property
    def locale(self) -> str:
        around = (self.element, *self.element.iterancestors())
        stated = (_lcid(each.get("LocaleId") or each.get("Language", "")) for each in around)
        return next(filter(None, map(flows.locale_name, stated)), "en-US")

    def text(self, name: str, default: str = "") -> str:
        self._asked.add(name)
        return str(self.element.get(name, default))

    def flag(self, name: str, default: bool = False) -> bool:
        return truth(self.text(name, str(default)))

    def number(self, name: str, default: int = 0) -> int:
        return flows.whole_number(self.text(name, str(default)), name)

    def choice(self, name: str, choices: Mapping[str, Any]) -> Any:
        """The first choice is the default."""
        if (text := self.text(name, next(iter(choices)))) not in choices:
            raise Unsupported(f"Data Flow: {name}", f"{name} is {text!r}; supported are {', '.join(choices)}")
        return choices[text]

    def variable(self) -> str:
        return variable_name(self.element, self.text("VariableName"))

    def expression(self, *names: str) -> Any:
        """Take the task's ``Expr`` for one of these properties of this component, if it has one."""
        keys = (key for name in names for key in (f"[{self.name}].[{name}]", f"{self.name}.{name}"))
        found = (self.task.expressions.pop(key, None) for key in keys)
        return next(map(Expr, filter(None, found)), None)

    def ignore(self, *names: str) -> None:
        self._asked.update(names)

    def child(self, name: str) -> FlowElement | None:
        self._asked.add(name)
        element = self.element.find(f"{{*}}{name}")
        return None if element is None else self._part(element)

    def rows(self, holder: str) -> list[FlowElement]:
        self._asked.add(holder)
        return list(map(self._part, self.element.iterfind(f"{{*}}{holder}/*")))

    def dispositions(self) -> dict[str, Any]:
        part = self.child("ErrorHandling") or self
        return flows.dispositions(part.text("ErrorRowDisposition"), part.text("TruncationRowDisposition"))

    def finish(self) -> None:
        stated = [name for name, value in attributes(self.element).items() if truth(value)]
        for name in (*stated, *map(tag, self.element)):
            if name not in self._asked and name not in _HARMLESS:
                raise Unsupported(f"Data Flow: {name}", f"{name} in {tag(self.element)} is not supported")
        for part in self._parts.values():
            part.finish()

    def _part(self, element: Element) -> FlowElement:
        return self._parts.setdefault(element, FlowElement(element, self.task))


def column_type(column: FlowElement, code_page: int = 1252) -> DataType:
    kind = f"DT_{column.choice('DataType', _KINDS)}"
    if (override := column.text("SsisDataTypeOverride")) not in ("", "DT_EMPTY"):
        kind = override
    length, precision = max(column.number("Length"), 0), max(column.number("Precision"), 0)
    scale = column.number("Scale", -1)
    scale = scale if scale >= 0 else 0 if kind == "DT_NUMERIC" else 7
    return flows.column_type(kind, length, precision or 18, scale, column.number("CodePage") or code_page)


def _lcid(language: str) -> str:
    return "" if language in ("Inherited", "None") else language.removeprefix("Lcid")


def _delimiter(text: str) -> str:
    return _DELIMITERS.get(text.lower(), flows.unescaped(text))


def flat_file(part: FlowElement, *, reading: bool) -> tuple[dict[str, Any], dict[str, Column]]:
    """Give the settings of a flat-file component, and how each of the file's columns is read."""
    task, reference = part.task, part.text("ConnectionName")
    manager = flows.flat_file_manager(task, reference)
    wanted = manager.properties.get("FileFormat")
    formats = (
        each for root in (manager.element, part.element) for each in root.getroottree().iterfind(".//{*}FlatFileFormat")
    )
    if (element := next((each for each in formats if each.get("Name") == wanted), None)) is None:
        raise Unsupported("Missing file format", f"the FlatFileFormat {wanted!r} is not beside its connection")
    form = FlowElement(element, task)
    code_page, columns = form.number("CodePage") or 1252, form.rows("Columns")
    fields = [_field(form, column, last=column is columns[-1]) for column in columns]
    read = {
        each.name: Column(column_type(each, code_page), source=each.name, fast_parse=each.flag("FastParse"))
        for each in columns
    }
    # The format holds what a .dtsx keeps in the connection manager, where expressions and configurations look for it.
    stated = {
        name: form.text(name, "0") for name in ("ColumnNamesInFirstDataRow", "HeaderRowsToSkip", "DataRowsToSkip")
    }
    stated |= {
        "CodePage": str(code_page),
        "Unicode": form.text("IsUnicode", "true"),
        "TextQualifier": form.text("TextQualifier") or form.text("TextQualifer"),
        "HeaderRowDelimiter": _delimiter(form.text("HeaderRowDelimiter")),
        "LocaleID": _lcid(form.text("Locale")),
    }
    manager.properties = stated | manager.properties
    form.finish()
    settings = flows.flat_file(task, reference, fields, reading=reading)
    return {**settings, "locale": settings["locale"] or part.locale}, read


def _field(form: FlowElement, column: FlowElement, *, last: bool) -> flows.Field:
    style = form.choice("FlatFileType", {"Delimited": None, "FixedWidth": "fixed", "RaggedRight": "ragged"})
    usual = "FixedWidth" if style == "fixed" or (style and not last) else "Delimited"
    fixed = column.text("ColumnType", usual) == "FixedWidth"
    delimiter, rows = _delimiter(column.text("Delimiter")), _delimiter(form.text("RowDelimiter", "CRLF"))
    if last and (not delimiter or delimiter == _delimiter(form.rows("Columns")[0].text("Delimiter", "Comma"))):
        delimiter = rows
    width = column.number("InputLength") or column.number("Length")
    column.ignore("MaximumWidth", "OutputLength")
    return flows.Field(
        column.name, "" if fixed else delimiter or ",", width * fixed, column.flag("TextQualified", True)
    )
