"""Hands a message to the server of an Airflow SMTP connection, reading it as the smtp provider's hook does."""

from __future__ import annotations

import logging
import smtplib
import ssl
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.steps.options import choice, invalid

log = logging.getLogger(__name__)

_CLOSING = 421
_auth_type = choice("the connection's auth_type", "basic", "oauth2")
_ssl_context = choice("the connection's ssl_context", "default", "none")


def deliver(connection: Any, sender: str, recipients: Sequence[str], message: bytes) -> None:
    """Send to every recipient or to none, so that another try gives nobody a second copy."""
    if not connection.host:
        raise StepError(f"the connection {connection.conn_id!r} has no host", permanent=True, fatal=True)
    extra = connection.extra_dejson
    try:
        with closing(_connect(connection, extra)) as client:
            if _is_set(extra, "disable_ssl") and not _is_set(extra, "disable_tls"):
                client.starttls(context=_context(extra))
            client.ehlo_or_helo_if_needed()
            _log_in(client, connection, extra, sender)
            _transmit(client, sender, recipients, message)
            with suppress(OSError):  # the message is accepted, however the server takes its leave
                client.quit()
    except smtplib.SMTPResponseException as error:
        said = _reply(error.smtp_code, error.smtp_error)
        fatal = error.smtp_code == _CLOSING or not isinstance(error, smtplib.SMTPDataError)  # not about this message
        raise StepError(f"the mail server of {connection.conn_id!r} answered {said}", fatal=fatal) from None
    except OSError as error:
        raise StepError(
            f"no mail was sent through {connection.conn_id!r}: {error}{_advice(error)}", fatal=True
        ) from None
    log.info("Sent a mail to %d recipient(s) through %s", len(recipients), connection.conn_id)


def _connect(connection: Any, extra: Mapping[str, Any]) -> smtplib.SMTP:
    address, timeout = (connection.host, connection.port or 0), int(extra.get("timeout", 30))

    def attempt() -> smtplib.SMTP:
        if _is_set(extra, "disable_ssl"):
            return smtplib.SMTP(*address, timeout=timeout)
        return smtplib.SMTP_SSL(*address, timeout=timeout, context=_context(extra))

    for _ in range(int(extra.get("retry_limit", 5))):
        with suppress(smtplib.SMTPServerDisconnected):
            return attempt()
    return attempt()


def _context(extra: Mapping[str, Any]) -> ssl.SSLContext | None:
    return None if _ssl_context(extra.get("ssl_context") or "default") == "none" else ssl.create_default_context()


def _log_in(client: smtplib.SMTP, connection: Any, extra: Mapping[str, Any], sender: str) -> None:
    if _auth_type(extra.get("auth_type") or "basic") == "oauth2":
        if not (token := extra.get("access_token")):
            raise invalid("OAuth2 needs an access_token in the connection; to fetch one, use Airflow's EmailOperator")
        greeting = f"user={connection.login or sender}\1auth=Bearer {token}\1\1"
        client.auth("XOAUTH2", lambda challenge=None: greeting if challenge is None else "")
    elif connection.login and connection.password:
        client.login(connection.login, connection.password)


def _transmit(client: smtplib.SMTP, sender: str, recipients: Sequence[str], message: bytes) -> None:
    options = [] if "".join((sender, *recipients)).isascii() else ["SMTPUTF8"]
    if (answer := client.mail(sender, options))[0] != 250:
        raise smtplib.SMTPSenderRefused(*answer, sender)
    answers = {recipient: client.rcpt(recipient) for recipient in recipients}
    if refused := {recipient: answer for recipient, answer in answers.items() if answer[0] not in (250, 251)}:
        listed = ", ".join(f"{recipient} ({_reply(*answer)})" for recipient, answer in refused.items())
        permanent = any(code >= 500 for code, _ in refused.values())
        raise StepError(f"the mail server refused {listed}, so the mail went to nobody", permanent=permanent)
    if (answer := client.data(message))[0] != 250:
        raise smtplib.SMTPDataError(*answer)


def _is_set(extra: Mapping[str, Any], flag: str) -> bool:
    """A connection written as a URI has only text, and ``disable_tls=false`` must not turn encryption off."""
    return str(extra.get(flag) or "").lower() not in ("", "false", "0", "no")


def _reply(code: int, text: bytes | str) -> str:
    return f"{code} {text.decode(errors='replace') if isinstance(text, bytes) else text}"


def _advice(error: OSError) -> str:
    if "WRONG_VERSION_NUMBER" in str(error) or "RECORD_LAYER_FAILURE" in str(error):
        return "; for a port that starts in plain text, such as 25 or 587, set disable_ssl in the connection"
    if "STARTTLS" in str(error):
        return "; to send without encryption, set disable_tls in the connection"
    return ""
