"""Opens the XML of a package, and says in one line why a file is none."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from typing import Any

from airflow_ssis_provider.engine.secrets import MASK
from airflow_ssis_provider.model.secret_names import SECRET_NAME
from airflow_ssis_provider.readers.package import MAX_NODES, UnreadableError
from airflow_ssis_provider.steps.xml import parse_xml

Element = Any  # lxml's, which has no type annotations

_HAS_DOCTYPE = "the file has a DOCTYPE, which no package has; its entities are not resolved"
# Where a quoted value ends depends on the language around it, so all that follows one is masked.
_SECRET_TEXT = re.compile(
    rf"""((?:{SECRET_NAME.pattern}|signature|\bsig)\w{{0,40}}\s*+[=:]\s*)(?:["'{{].*|[^;\n]+)"""
    r"|(://[^/\s:@]{1,200}:)[^/\s]{1,200}(?=@)",
    re.IGNORECASE | re.DOTALL,
)
# Code can hold a secret in any form, and the rest is bulk.
_LEFT_OUT = {"ProjectItem", "BinaryItem", "DesignTimeProperties", "PackageVariable", "CipherValue", "File"}
_VALUE_HOLDERS = {
    "Variable",
    "PackageParameter",
    "Parameter",
    "Property",
    "property",
    "PropertyExpression",
    "Expression",
}
_NAMING = ("Name", "ObjectName", "PropertyName", "ExternalProperty", "name")


def count_nodes(data: bytes) -> int:
    """Count elements and attributes, or a little more, without parsing. Each takes some hundreds of bytes in a tree."""
    return data.count(b"<") + data.count(b"=")


def load_xml(data: bytes) -> Element:
    if not data.strip():
        raise UnreadableError("the file is empty")
    if count_nodes(data) > MAX_NODES:
        raise UnreadableError(f"its XML is past the limit of {MAX_NODES:,} tags and attributes; split the package")
    try:
        root = parse_xml(data, resolve_entities=False, remove_comments=True, remove_pis=True)
    except SyntaxError as error:
        raise UnreadableError(_cause(data, error)) from None
    if root.getroottree().docinfo.doctype:
        raise UnreadableError(_HAS_DOCTYPE)
    if "EncryptedData" in map(tag, (root, *root)):
        raise UnreadableError("the file is encrypted; save it with ProtectionLevel DontSaveSensitive")
    return root


def tag(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def attributes(element: Element) -> dict[str, str]:
    return {name.rpartition("}")[2]: value for name, value in element.items()}


def members(element: Element, name: str, wrapper: str = "") -> Iterator[Element]:
    """Yield the children with a name, whether or not they stand inside a plural element."""
    for child in element.iterchildren(f"{{*}}{name}", f"{{*}}{wrapper or name + 's'}"):
        yield from (child,) if tag(child) == name else child.iterchildren(f"{{*}}{name}")


def content(element: Element | None) -> str:
    """Return an element's text. A line break with nothing but indentation is how writers lay out an empty one."""
    text = "" if element is None else element.text or ""
    return "" if "\n" in text and not text.strip() and not attributes(element).get("space") else text


def redacted(root: Element) -> str:
    """Return the XML without passwords, sensitive values and code."""
    from lxml import etree

    root = copy.deepcopy(root)
    for element in list(root.iter()):
        if tag(element) in _LEFT_OUT or _holds_secret(element):
            element[:] = []
            element.text = MASK
            for name in [name for name in element.attrib if name.endswith("Expression")]:
                element.set(name, MASK)
        element.text = element.text and redacted_text(element.text)
        for name, value in element.items():
            element.set(name, MASK if is_secret(name) else redacted_text(value))
    return str(etree.tostring(root, encoding="unicode"))


def is_secret(name: str) -> bool:
    return bool(SECRET_NAME.search(name))


def redacted_text(text: str) -> str:
    return _SECRET_TEXT.sub(lambda match: (match[1] or match[2]) + MASK, text)


def _holds_secret(element: Element) -> bool:
    found = attributes(element)
    if found.get("Sensitive", found.get("IsSensitive", "")).lower() in ("1", "-1", "true"):
        return True
    if tag(element) not in _VALUE_HOLDERS:
        return is_secret(tag(element))
    old_names = [child.text or "" for child in element if attributes(child).get("Name") == "ObjectName"]
    return any(is_secret(name) for name in (*old_names, *(found.get(key, "") for key in _NAMING)))


def _cause(data: bytes, error: SyntaxError) -> str:
    reason = " ".join(str(error.msg).split())
    if not data[:200].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<"):
        return "the file is not XML" + ("; it is a zip archive, so name it .ispac" if data[:2] == b"PK" else "")
    if re.match(rb"(?i)(?:\xef\xbb\xbf)?<\?xml[^>]*utf-16", data):
        return 'its first line says encoding="utf-16", but it is not saved so; remove that, or save it as UTF-16'
    if "encoding" in reason.lower():
        return f"it is not saved in the encoding that it declares, which by default is UTF-8: {reason}"
    if "depth" in reason.lower():
        return "its XML nests deeper than the limit of 256 elements"
    if b"<!DOCTYPE" in data[:2000]:
        return _HAS_DOCTYPE
    closed = re.search(rb"</(?:\w+:)?(?:Executable|Biml|Project)>\s*$", data[-200:].replace(b"\0", b""))
    if not closed or "Premature end" in reason:
        return f"the file is cut short: {reason}"
    return f"its XML is not well formed: {reason}"
