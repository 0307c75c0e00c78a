import base64
import os
import ssl
from contextlib import ExitStack

import pytest
import trustme
from aiosmtpd.smtp import AuthResult

from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.model.nodes import Loop
from airflow_ssis_provider.model.settings import Expr
from airflow_ssis_provider.steps import mail
from airflow_ssis_provider.steps.loops.for_loop import ForLoopControl
from airflow_ssis_provider.steps.mail import SendMail
from tests.steps.helpers import failure, make_files, perform
from tests.steps.mail_server import PLAIN, Inbox, mail_server
from tests.support import package, run_package, step


@pytest.fixture
def serve(monkeypatch):
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(mail_server(monkeypatch, *args, **options))


@pytest.fixture
def inbox(serve):
    return serve(PLAIN)


def test_a_for_loop_sends_four_mails(inbox):
    send = SendMail(to="ann@example.com", subject=Expr('"Pass " + (DT_WSTR, 4) @Counter'))
    control = ForLoopControl(init="@Counter = 0", condition="@Counter < 4", assign="@Counter = @Counter + 1")
    run_package(package(Loop(name="mails", control=control, children=(step("send", send),)), variables={"Counter": 0}))
    assert [message["Subject"] for message in inbox] == ["Pass 0", "Pass 1", "Pass 2", "Pass 3"]


def test_recipients_and_priority(inbox):
    to = 'a@example.com; "Lee; Ann" <b@example.com>,Zoë <c@bücher.example>;'
    perform(SendMail(to=to, cc=["a@example.com", "é@example.com"], bcc="secret@example.com", priority="High"))
    (message,) = inbox
    expected = ["a@example.com", "b@example.com", "c@xn--bcher-kva.example", "é@example.com", "secret@example.com"]
    assert message.recipients == expected
    assert [address.display_name for address in message["To"].addresses] == ["", "Lee; Ann", "Zoë"]
    assert "secret" not in str(message.items())
    assert (message["From"], message["X-Priority"]) == ("etl@example.com", "1")


def test_bodies_and_attachments(inbox, tmp_path):
    make_files(tmp_path, "é.csv", "b.eml")
    (tmp_path / "body").write_text("Té\n.\nend", "utf-8-sig")
    files = f"{tmp_path}/é.csv | {tmp_path}/b.eml|"
    perform(SendMail(to="a@example.com", message_file=tmp_path / "body", attachments=files))
    perform(SendMail(to="a@example.com", message_variable="text", html=True), text="<b>{{ x }}</b>")
    assert inbox[0].get_body().get_content().splitlines() == ["Té", ".", "end"]
    attached = {part.get_filename(): part.get_payload(decode=True).decode() for part in inbox[0].iter_attachments()}
    assert attached == {"é.csv": "é.csv", "b.eml": "b.eml"}
    assert inbox[1].get_body(["html"]).get_content().strip() == "<b>{{ x }}</b>"


@pytest.mark.parametrize(
    "text", ["a\r\nBcc: x@example.com", "=?utf-8?q?a=0D=0ABcc:_x@example.com?=", "é x" * 500, "x" * 2000]
)
def test_a_value_cannot_add_a_header(inbox, tmp_path, text):
    file = make_files(tmp_path, text[:60]) / text[:60]
    perform(SendMail(to="a@example.com", subject=Expr("@text"), attachments=[file]), text=text)
    (message,) = inbox
    assert message["Subject"] == text.replace("\r\n", " ")
    assert not any(part["Bcc"] for part in message.walk())
    assert "not an address" in failure(SendMail(to=Expr('"a@example.com" + @text')), text=f"\n{text}")


def test_conn_id_may_name_the_mail_server(inbox, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_OFFICE", os.environ["AIRFLOW_CONN_SMTP_DEFAULT"])
    monkeypatch.delenv("AIRFLOW_CONN_SMTP_DEFAULT")
    perform(SendMail(to="a@example.com", conn_id="office"))
    assert len(inbox) == 1


def test_a_refused_recipient_stops_the_mail(inbox):
    assert "nobody@example.com (550" in failure(SendMail(to="a@example.com; nobody@example.com"))
    assert not inbox


def test_bad_files_stop_the_mail(inbox, tmp_path, monkeypatch):
    make_files(tmp_path, "1234567")
    (tmp_path / "body").write_text("é", "utf-16")
    monkeypatch.setattr(mail, "MAX_BYTES", 10)
    assert "no file" in failure(SendMail(to="a@example.com", attachments=[tmp_path / "gone"]))
    assert "10 bytes" in failure(SendMail(to="a@example.com", attachments=[tmp_path / "1234567"] * 2))
    assert "encoding" in failure(SendMail(to="a@example.com", message_file=tmp_path / "body"))
    assert not inbox


@pytest.mark.filterwarnings("ignore:Session.login_data is deprecated")
@pytest.mark.parametrize("starttls", [False, True])
def test_tls_is_verified_and_then_the_password_is_sent(serve, monkeypatch, tmp_path, starttls):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    logins = []

    def authenticate(server, session, envelope, mechanism, data):
        logins.append(data.password)
        return AuthResult(success=True)

    options = {"tls_context": context} if starttls else {"ssl_context": context, "auth_require_tls": False}
    inbox = serve({"disable_ssl": starttls, "disable_tls": "false"}, "pw", authenticator=authenticate, **options)
    assert "CERTIFICATE_VERIFY_FAILED" in failure(SendMail(to="a@example.com"))
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    perform(SendMail(to="a@example.com"))
    assert (len(inbox), logins) == (1, [b"pw"])


def test_an_oauth2_token_is_sent(serve):
    greetings = []

    async def accept(self, server, arguments):
        greetings.append(base64.b64decode(arguments[1]))
        return AuthResult(success=True)

    handler = type("OAuthInbox", (Inbox,), {"auth_XOAUTH2": accept})()
    serve({**PLAIN, "auth_type": "oauth2", "access_token": "t"}, handler=handler, auth_require_tls=False)
    perform(SendMail(to="a@example.com"))
    assert greetings == [b"user=etl\1auth=Bearer t\1\1"]


@pytest.mark.parametrize(("extra", "advice"), [({}, "disable_ssl"), ({"disable_ssl": True}, "disable_tls")])
def test_there_is_no_falling_back_to_plain_text(serve, extra, advice):
    inbox = serve(extra)
    assert advice in failure(SendMail(to="a@example.com"))
    assert not inbox


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"to": ""}, "give a recipient"),
        ({"to": "ann"}, "not an address"),
        ({"to": "a@example.com b@example.com"}, "not an address"),
        ({"priority": "urgent"}, "priority must be"),
        ({"message": "a", "message_file": "b"}, "only one of message"),
        ({"paths": {"C:": "/c"}}, "must be a PathMap"),
    ],
)
def test_mistakes_show_at_once(options, message):
    with pytest.raises(DefinitionError, match=message):
        perform(SendMail(**{"to": "a@example.com", **options}))
