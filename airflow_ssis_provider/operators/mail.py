"""SSIS's Send Mail Task."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

from airflow_ssis_provider.building.keywords import StepKeywords
from airflow_ssis_provider.model.settings import Computed
from airflow_ssis_provider.operators.base import StepOperator, action_from
from airflow_ssis_provider.steps.mail import Priority, SendMail
from airflow_ssis_provider.steps.paths import PathMap


class SendMailOperator(StepOperator):
    """
    Sends one mail, to all its recipients or to none.

    :param to: a list of addresses, or text with ``;`` or ``,`` between them; ``cc`` and ``bcc`` likewise
    :param sender: by default the connection's ``from_email``
    :param subject: one line; line breaks become spaces
    :param message: the body; or ``message_file``, or ``message_variable``
    :param html: the body is HTML
    :param priority: ``low``, ``normal`` or ``high``
    :param attachments: a list of paths or URLs, or text with ``|`` between them
    :param encoding: that of ``message_file``
    :param smtp_conn_id: an Airflow SMTP connection
    :param paths: where Windows folders are here
    :param conn_id: the connection for files in object storage
    """

    def __init__(
        self,
        *,
        to: str | Sequence[str | Computed] | Computed = "",
        cc: str | Sequence[str | Computed] | Computed = "",
        bcc: str | Sequence[str | Computed] | Computed = "",
        sender: str | Computed | None = None,
        subject: str | Computed = "",
        message: str | Computed | None = None,
        message_file: str | Computed | None = None,
        message_variable: str | None = None,
        html: bool | str | Computed = False,
        priority: Priority | Computed = "normal",
        attachments: str | Sequence[str | Computed] | Computed = "",
        encoding: str | Computed = "utf-8-sig",
        smtp_conn_id: str | Computed = "smtp_default",
        paths: PathMap | None = None,
        conn_id: str | Computed | None = None,
        **kwargs: Unpack[StepKeywords],
    ) -> None:
        super().__init__(action=action_from(SendMail, locals()), **kwargs)
