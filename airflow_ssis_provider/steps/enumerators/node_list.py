"""SSIS's Foreach NodeList enumerator."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from lxml import etree

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.model.settings import AnyComputed, Computed
from airflow_ssis_provider.steps import storage
from airflow_ssis_provider.steps.loops.foreach import Unaligned
from airflow_ssis_provider.steps.options import as_text, check_now, choice, invalid, only_one, shown, text_reader
from airflow_ssis_provider.steps.paths import PathMap, check_paths, resolve
from airflow_ssis_provider.steps.xml import parse_xml

log = logging.getLogger(__name__)

MAX_BYTES = 256 << 20

_item_type = choice("item_type", "navigator", "node", "text", "elements", numbered=True)
_inner_item_type = choice("inner_item_type", "navigator", "node", "text", numbered=True)
_NIL = "{http://www.w3.org/2001/XMLSchema-instance}nil"
_ONE_NAME = re.compile(r"\s*@?[\w.-]+(?::[\w.-]+)?\s*")
_LITERAL = re.compile(r"""'[^']*'|"[^"]*\"""")
_UNPREFIXED = re.compile(r"(?:(?<=::)|(?<![\w:@$.-]))[^\W\d][\w.-]*+(?!\s*[(:])")  # the name of an element
_MAY_SHIFT = (
    "an absent element would move other values into that column; "
    'give one XPath for each column, as in inner_xpath=["@id", "name"], and an absent one is NULL'
)
# Each input's three sources: itself, a file and a variable.
_SOURCES = {
    "document": ("file", "variable"),
    "xpath": ("xpath_file", "xpath_variable"),
    "inner_xpath": ("inner_xpath_file", "inner_xpath_variable"),
}


@dataclass(frozen=True)
class NodeListEnumerator:
    """
    What an XPath 1.0 expression selects in an XML document.

    The document and each XPath come from one of three places: the setting itself, a file or a variable.

    :param xpath: selects the nodes; or ``xpath_file``, or ``xpath_variable``
    :param document: the XML; or ``file``, or ``variable``
    :param item_type: ``text`` (SSIS's NodeText), ``node`` or ``navigator`` (both give the node's XML),
        or ``elements`` (ElementCollection), which is the default when there is an inner XPath
    :param inner_xpath: a list with an XPath for each column of an item, or one that selects them all;
        or ``inner_xpath_file``, or ``inner_xpath_variable``
    :param inner_item_type: ``text``, ``node`` or ``navigator``
    :param namespaces: prefixes for the XPaths, besides those that the root element declares
    :param paths: where Windows folders are here
    :param conn_id: the connection for object storage
    """

    xpath: str | AnyComputed | None = None
    _: KW_ONLY
    document: str | AnyComputed | None = None
    file: str | AnyComputed | None = None
    variable: str | None = None
    xpath_file: str | AnyComputed | None = None
    xpath_variable: str | None = None
    item_type: Literal["text", "node", "navigator", "elements"] | Computed | None = None
    inner_xpath: Sequence[str] | str | AnyComputed | None = None
    inner_xpath_file: str | AnyComputed | None = None
    inner_xpath_variable: str | None = None
    inner_item_type: Literal["text", "node", "navigator"] | Computed = "text"
    namespaces: Mapping[str, str] | AnyComputed | None = None
    paths: PathMap | None = None
    conn_id: str | AnyComputed | None = None

    def prepare(self, ctx: CompileContext) -> Callable[[Run], Iterable[Any]]:
        check_paths(ctx, self.paths)
        for name, others in _SOURCES.items():
            only_one(ctx, self, name, *others, required=name != "inner_xpath")
        for xpath in _xpaths(self.xpath, self.inner_xpath):
            check_now(ctx, _compile, xpath)
        check_now(ctx, _item_type, "text" if self.item_type is None else self.item_type)
        check_now(ctx, _inner_item_type, self.inner_item_type)
        if self.variable is not None and ctx.scope.is_sensitive(ctx.variable(self.variable).symbol):
            raise ctx.refuse(f"variable {self.variable!r} is sensitive, and a loop's items are stored and shown")
        readers = {name: text_reader(ctx, getattr(self, part), part) for name, (_, part) in _SOURCES.items()}
        current = ctx.settings(self)

        def items(run: Run) -> Iterable[Any]:
            now = current(run)
            inputs = (read(run) if read else now._input(run, name) for name, read in readers.items())
            return now._select(ctx.ssis_rules, *inputs)

        return lambda run: run.interrupts.call(items, run)

    def sample(self) -> Recordset:
        """A column whose XPath is a plain name, such as ``@id`` or ``s:city``, goes by that name."""
        listed = isinstance(self.inner_xpath, list | tuple) and self.item_type in (None, "elements")
        paths = map(str, self.inner_xpath or ()) if listed else ()
        return Recordset(
            (), (re.split("[@:]", path.strip())[-1] if _ONE_NAME.fullmatch(path) else path for path in paths)
        )

    def __str__(self) -> str:
        return f"{shown(self.xpath or 'nodes')} of {shown(self.file or self.variable or 'a document')}"

    def _input(self, run: Run, name: str) -> Any:
        if (file := getattr(self, _SOURCES[name][0])) is None:
            return getattr(self, name)
        path = resolve(run, file, self.paths, self.conn_id)
        # A document says itself how it is encoded.
        return storage.read_bytes(path, MAX_BYTES) if name == "document" else storage.read_text(path, MAX_BYTES)

    def _select(self, ssis_rules: bool, document: Any, xpath: str, inner_xpath: Any) -> Iterable[Any]:
        root = self._parse(document)
        namespaces = {prefix: uri for prefix, uri in root.nsmap.items() if prefix} | dict(self.namespaces or {})
        nodes = _from_document(root, xpath, namespaces)
        for each in _xpaths(xpath, inner_xpath):
            if problem := _missing_prefix(root, str(each)):
                if not ssis_rules:
                    raise invalid(problem)
                log.warning("%s", problem)
        if not nodes:
            log.warning("XPath %s selects nothing in the document", xpath)
        form = ("elements" if inner_xpath else "text") if self.item_type is None else _item_type(self.item_type)
        if form != "elements":
            return [_value(node, form, ssis_rules) for node in nodes]
        if any(isinstance(node, str | tuple) for node in nodes):
            raise invalid(f"XPath {xpath!r} must select elements, for the inner XPath to start from")
        form = _inner_item_type(self.inner_item_type)
        if isinstance(inner_xpath, list | tuple):
            paths = [_compile(each, namespaces) for each in inner_xpath]
            return [[_column(path, node, form, ssis_rules) for path in paths] for node in nodes]
        inner = _compile(inner_xpath or "*", namespaces)
        items = [[_value(each, form, ssis_rules) for each in _within(inner, node)] for node in nodes]
        return items if ssis_rules or _ONE_NAME.fullmatch(inner.path) else Unaligned(items, 0, _MAY_SHIFT)

    def _parse(self, document: Any) -> Any:
        try:
            return parse_xml(document if isinstance(document, bytes) else as_text(document, "document"))
        except SyntaxError as error:
            source = self.file or (f"variable {self.variable!r}" if self.variable else "the document")
            raise invalid(f"{source} is not XML that can be read: {error.msg}") from None


def _xpaths(outer: Any, inner: Any) -> list[Any]:
    return [each for each in (outer, *(inner if isinstance(inner, list | tuple) else [inner])) if each is not None]


def _column(path: Any, node: Any, form: str, ssis_rules: bool) -> Any:
    found = _within(path, node)
    if len(found) > 1:
        raise invalid(f"the column {path.path!r} selects {len(found)} nodes at line {node.sourceline}; add [1] to it")
    return _value(found[0], form, ssis_rules) if found else None


def _missing_prefix(root: Any, xpath: str) -> str | None:
    """In XPath 1.0 a name without a prefix never matches an element in a default namespace."""
    for name in _UNPREFIXED.findall(_LITERAL.sub("", xpath)):
        namespace = next((each.nsmap.get(None) for each in root.iter(f"{{*}}{name}") if each.prefix is None), None)
        if namespace and next(root.iter(name), None) is None:
            return f"{name} in XPath {xpath!r} needs a prefix from namespaces=, as it is in the namespace {namespace}"
    return None


def _within(path: Any, node: Any) -> list[Any]:
    return _nodes(_evaluate(path, node, path.path))


def _compile(xpath: Any, namespaces: Mapping[str, str] | None = None, **options: Any) -> Any:
    try:
        return etree.XPath(xpath, namespaces=namespaces, regexp=False, smart_strings=False, **options)
    except (etree.XPathError, TypeError, ValueError) as error:
        raise invalid(f"{xpath!r} is not an XPath 1.0 expression: {error}") from None


def _evaluate(compiled: Any, node: Any, written: str) -> Any:
    try:
        return compiled(node)
    except etree.XPathError as error:
        hint = "; declare it with namespaces=" if "prefix" in str(error) else ""
        raise invalid(f"XPath {written!r} failed: {error}{hint}") from None


def _from_document(root: Any, xpath: str, namespaces: Mapping[str, str]) -> list[Any]:
    """Evaluate from the document node, as SSIS does. lxml starts at the root element, except inside a predicate."""
    _compile(xpath)
    found: list[Any] = []
    selection = "/*" if xpath.strip() in ("/", ".") else xpath  # lxml cannot hand over the document node itself
    keep = {(None, "keep"): lambda _, result: found.extend(_nodes(result))}
    _evaluate(_compile(f"/self::node()[keep({selection})]", namespaces, extensions=keep), root, xpath)
    return found


def _nodes(result: Any) -> list[Any]:
    """An XPath such as ``count(*)`` gives one value instead of nodes."""
    return result if isinstance(result, list) else [result]


def _value(node: Any, form: str, ssis_rules: bool) -> Any:
    if isinstance(node, tuple):  # a namespace node
        return node[1]
    if not etree.iselement(node):
        return str(node) if isinstance(node, str) else node
    if form != "text":
        return etree.tostring(node, encoding="unicode", with_tail=False)
    if not ssis_rules and (node.get(_NIL) or "").strip() in ("true", "1"):
        return None
    return etree.tostring(node, method="text", encoding="unicode", with_tail=False) if len(node) else node.text or ""
