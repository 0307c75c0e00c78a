"""SSIS's Send Mail Task."""

from __future__ import annotations

import mimetypes
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email import policy, utils
from email.header import Header
from email.message import EmailMessage
from typing import Any, Literal, get_args

from airflow_ssis_provider.engine.built_path import PATH, BuiltPath
from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.effects import Reach
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.steps import storage
from airflow_ssis_provider.steps.options import (
    as_text,
    check_now,
    choice,
    invalid,
    known_encoding,
    only_one,
    text_reader,
)
from airflow_ssis_provider.steps.paths import PathMap, check_paths, resolve
from airflow_ssis_provider.steps.smtp import deliver

MAX_BYTES = 50 << 20

Priority = Literal["normal", "low", "high"]
_priority = choice("priority", *get_args(Priority))
_PRIORITY_HEADERS = {"low": {"X-Priority": "5", "Importance": "low"}, "high": {"X-Priority": "1", "Importance": "high"}}
_CONTROLS = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]+")
_LISTED = re.compile(r'(?:"(?:[^"\\]|\\.)*+"|[^;,])+')
_MAILBOX = r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w.-]+"
_ADDRESS = re.compile(rf'(?P<bare>{_MAILBOX})|(?:"(?P<quoted>.*)"\s*|(?P<name>[^<>"@]*))<(?P<mailbox>{_MAILBOX})>')


@dataclass(frozen=True, kw_only=True)
class SendMail:
    """
    Sends one message. Addresses are lists, or text with ``;`` or ``,`` between them; attachments likewise with ``|``.

    The body is one of ``message``, ``message_file`` and ``message_variable``. ``priority`` is low, normal or high.
    ``smtp_conn_id`` names the mail server, and ``conn_id`` the object storage that files are read from.
    """

    to: str | Sequence[str] = ""
    cc: str | Sequence[str] = ""
    bcc: str | Sequence[str] = ""
    sender: str | None = None
    subject: str = ""
    message: str | None = None
    message_file: str | None = field(default=None, metadata=PATH)
    message_variable: str | None = None
    html: bool = False
    priority: str = "normal"
    attachments: str | Sequence[str] = field(default="", metadata=PATH)
    encoding: str = "utf-8-sig"
    smtp_conn_id: str = "smtp_default"
    paths: PathMap | None = None
    conn_id: str | None = None

    def prepare(self, ctx: CompileContext) -> Callable[[Run], None]:
        ctx.reach = Reach.OUTSIDE
        check_paths(ctx, self.paths)
        only_one(ctx, self, "message", "message_file", "message_variable", required=False)
        if not (self.to or self.cc or self.bcc):
            raise ctx.refuse("give a recipient in to, cc or bcc")
        for part in ("to", "cc", "bcc", "sender"):
            check_now(ctx, _addresses, getattr(self, part), part)
        check_now(ctx, _priority, self.priority)
        check_now(ctx, known_encoding, self.encoding)
        read_body = text_reader(ctx, self.message_variable, "message_variable")
        current = ctx.settings(self)
        return lambda run: run.interrupts.call(current(run)._send, run, read_body(run) if read_body else None)

    def _send(self, run: Run, body: str | None) -> None:
        if self.conn_id and run.host.connection(self.conn_id).conn_type == "smtp":  # EmailOperator's name for it
            replace(self, smtp_conn_id=self.conn_id, conn_id=None)._send(run, body)
            return
        connection = run.host.connection(self.smtp_conn_id)
        senders = _addresses(self.sender or connection.extra_dejson.get("from_email"), "sender")
        if len(senders) != 1:
            raise invalid(f"give one address in sender, or as from_email in the connection {self.smtp_conn_id!r}")
        to, cc, bcc = (_addresses(getattr(self, part), part) for part in ("to", "cc", "bcc"))
        if not (recipients := list(dict.fromkeys(mailbox for _, mailbox in (*to, *cc, *bcc)))):
            raise invalid("there is no recipient: to, cc and bcc are all empty")
        message = self._compose({"From": senders, "To": to, "Cc": cc}, self._body(run) if body is None else body)
        self._attach(run, message)
        deliver(connection, senders[0][1], recipients, message.as_bytes())

    def _body(self, run: Run) -> str:
        if self.message_file is None:
            return as_text("" if self.message is None else self.message, "message")
        file = resolve(run, self.message_file, self.paths, self.conn_id)
        return storage.read_text(file, MAX_BYTES, known_encoding(self.encoding))

    def _compose(self, people: Mapping[str, list[tuple[str, str]]], body: str) -> EmailMessage:
        # Headers are encoded here and stored raw: the library would decode an =?...?= in a value, line breaks and all.
        message = EmailMessage(policy.SMTP.clone(cte_type="7bit", refold_source="none"))
        for header, addresses in people.items():
            if addresses:
                written = (f"{_encoded(name, header, quote=True)} <{box}>" if name else box for name, box in addresses)
                message.set_raw(header, ",\n ".join(written).encode().decode("ascii", "surrogateescape"))
        message.set_raw("Subject", _encoded(_CONTROLS.sub(" ", as_text(self.subject, "subject")).strip(), "Subject"))
        message["Date"] = utils.formatdate(localtime=True)
        message["Message-ID"] = utils.make_msgid(domain=people["From"][0][1].rpartition("@")[2])
        for header, value in _PRIORITY_HEADERS.get(_priority(self.priority), {}).items():
            message[header] = value
        message.set_content(body, subtype="html" if self.html else "plain")
        return message

    def _attach(self, run: Run, message: EmailMessage) -> None:
        given: Any = self.attachments or []
        if isinstance(given, BuiltPath):
            given.require_no_separator("|")
        if isinstance(given, str):
            given = [location.strip() for location in given.split("|") if location.strip()]
        total = 0
        for location in given if isinstance(given, list | tuple) else [given]:
            file = resolve(run, as_text(location, "an attachment"), self.paths, self.conn_id)
            data = storage.read_bytes(file, MAX_BYTES)
            if (total := total + len(data)) > MAX_BYTES:
                raise invalid(f"with {file} the attachments have more than {MAX_BYTES:,} bytes; send a link instead")
            kind, packing = mimetypes.guess_type(file.name)
            if not kind or packing or kind.startswith(("message/", "multipart/")):  # those two may not be base64
                kind = "application/octet-stream"
            name = _CONTROLS.sub(" ", file.name).replace("=?", "=_")
            maintype, _, subtype = kind.partition("/")
            message.add_attachment(data, maintype=maintype, subtype=subtype, filename=name)


def _addresses(given: Any, part: str) -> list[tuple[str, str]]:
    """Return each address's name and mailbox."""
    lines = given if isinstance(given, list | tuple) else [given or ""]
    listed = (entry.strip() for line in lines for entry in _LISTED.findall(as_text(line, part)))
    return [_address(entry, part) for entry in listed if entry]


def _address(text: str, part: str) -> tuple[str, str]:
    if not _CONTROLS.search(text) and (found := _ADDRESS.fullmatch(text)):
        user, _, domain = (found["bare"] or found["mailbox"]).rpartition("@")
        name = re.sub(r"\\(.)", r"\1", found["quoted"] or "") or (found["name"] or "").strip()
        with suppress(UnicodeError):
            return name, f"{user}@{domain.encode('idna').decode()}"
    raise invalid(f"{part} has {text!r}, which is not an address like ann@example.com or Ann Lee <ann@example.com>")


def _encoded(text: str, header: str, *, quote: bool = False) -> str:
    if text.isascii() and "=?" not in text and len(text) < 900:  # a line of mail has at most 998 characters
        return f'"{utils.quote(text)}"' if quote else text
    return Header(text, "utf-8", header_name=header).encode()
