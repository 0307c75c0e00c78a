"""The one place where XML parsers are made, so that none fetches a file or a URL, or swells without bound."""

from __future__ import annotations

from typing import Any


def parse_xml(document: bytes | str, **options: Any) -> Any:
    """
    Return the root element, or raise lxml's XMLSyntaxError, a SyntaxError. Text is read whatever it declares.

    Entities that the document itself defines are expanded; an external one is an error.
    """
    from lxml import etree  # not needed by a DAG that has no XML

    options = {"resolve_entities": "internal", **options}
    if isinstance(document, str):
        document, options["encoding"] = document.lstrip("\ufeff \t\r\n").encode(), "utf-8"
    return etree.fromstring(document, etree.XMLParser(no_network=True, load_dtd=False, **options))
