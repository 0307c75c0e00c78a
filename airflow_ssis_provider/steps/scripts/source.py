"""A script's source, and what can be told of it without a compiler."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from airflow_ssis_provider.exceptions import DefinitionError

# What the designer gives a new project.
_IMPORTS = "Microsoft.VisualBasic System System.Collections System.Collections.Generic System.Data System.Diagnostics"
BASIC_OPTIONS = (
    *(f"Import={name}" for name in f"{_IMPORTS} System.Linq System.Windows.Forms".split()),
    "OptionInfer=on",
)
_REFUSED = {
    r"^[ \t]*#\s*(?:el(?:se)?)?if\b.*\bDEBUG\b": "it is not known whether SSIS has compiled it with DEBUG",
    r"^[ \t]*Option\s+Compare\s+Text\b": "Option Compare Text is not supported",
}


@dataclass(frozen=True)
class Source:
    """
    :param files: the name and the text of each
    :param entry: the method to call; a component has none
    :param options: those of its project, as ``OptionStrict=on`` or ``Import=System``
    """

    files: tuple[tuple[str, str], ...] = field(repr=False)
    entry: str = "Main"
    options: tuple[str, ...] = ()

    @classmethod
    def of_file(cls, path: Path, entry: str = "Main") -> Source:
        if path.suffix.lower() not in (".cs", ".vb"):
            raise DefinitionError(f"{path} is neither a .cs nor a .vb file")
        try:
            data = path.read_bytes()
            text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise DefinitionError(f"the script {path} cannot be read: {error}") from None
        return cls(((path.name, text),), entry, BASIC_OPTIONS if path.suffix.lower() == ".vb" else ())

    @property
    def language(self) -> str:
        return "cs" if self.files[0][0].lower().endswith(".cs") else "vb"

    @cached_property
    def text(self) -> str:
        """All of it, without the lines that are only comments, as the designer's help is."""
        whole = "\n".join(text for _, text in self.files)
        return re.sub(r"(?m)^[ \t]*(?:(?://|').*|/\*(?s:.*?)\*/)", "", whole)

    def plain_faults(self) -> list[str]:
        if not self.files or (self.entry and not re.search(rf"\b{re.escape(self.entry)}\b", self.text, re.I)):
            return [f"its source has no method {self.entry}" if self.files else "its source is not saved in the file"]
        return [
            f"{name} line {len(text[: found.end()].splitlines())}: {reason}"
            for name, text in self.files
            for pattern, reason in _REFUSED.items()
            for found in re.finditer(pattern, text, re.I | re.M)
        ]
