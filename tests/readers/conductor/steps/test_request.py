import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from airflow_ssis_provider.readers.conductor.steps import request
from tests.readers.conductor.workflows import echo, loop, run, task, workflow


class Mirror(BaseHTTPRequestHandler):
    """Answers with the request, unless its query asks for a status, a redirect or a text."""

    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        seen = {"method": self.command, "query": query, "headers": dict(self.headers), "body": sent}
        body = query.get("text", json.dumps(seen)).encode()
        self.send_response(302 if "to" in query else int(query.get("status", 200)))
        self.send_header("Location", query.get("to") or self.path)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def url(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving() as url:
        yield url


def http(uri, method="GET", **given):
    return task("h", "HTTP", {"http_request": {"uri": uri, "method": method, **given}})


def test_pages(url):
    page = task("page", "HTTP", {"uri": url + "?page=${loop.output.iteration}", "method": "GET"})
    output = run(loop("$.page.response.body.query.page < 3", page)).output
    response = output["3"]["page"]["response"]
    assert (output["iteration"], response["statusCode"], response["reasonPhrase"]) == (3, 200, "OK")
    assert response["headers"]["Location"] == ["/?page=3"]


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"body": {"a": [1]}}, '{"a": [1]}'),
        ({"body": "é", "contentType": "text/plain"}, "é"),
        ({"body": {"a": "b c"}, "contentType": "application/x-www-form-urlencoded"}, "a=b+c"),
    ],
)
def test_bodies(url, given, sent):
    seen = run(http(url, "POST", headers={"X-Count": 2}, **given)).output["response"]["body"]
    assert (seen["method"], seen["body"], seen["headers"]["X-Count"]) == ("POST", sent, "2")
    assert seen["headers"]["Content-Type"] == given.get("contentType", "application/json")


def test_only_2xx_succeeds_and_the_error_quotes_no_credential(url):
    failing = http(url.replace("//", "//me:hidden@") + "?status=503&text=busy&key=hidden")
    assert run(failing).error.endswith(f"GET {url} gave 503 Service Unavailable")
    after = echo("e", "${h.output.response.statusCode} ${h.output.response.body}")
    assert run(workflow(failing | {"optional": True}, after)).output == {"result": "503 busy"}
    assert "hidden" not in run(http(url, headers={"X-Key": "hidden\r\nX-More: 1"})).error


def test_credentials_stay_with_their_host(url, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password mine")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    keys = {"Authorization": "Bearer abc", "X-Api-Key": "abc"}
    with serving() as other:
        home, away = (run(http(f"{url}?to={to}", headers=keys)).output["response"]["body"] for to in (url, other))
        assert "gave 302" in run(http(f"{url}?to={other}", "POST", body=keys)).error
    assert keys.items() <= home["headers"].items()
    assert not keys.keys() & away["headers"].keys()


def test_limits(url, monkeypatch):
    monkeypatch.setattr(request, "MAX_RESPONSE_BYTES", 10)
    assert "larger than the limit" in run(http(url)).error
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "timed out" in run(http(f"http://127.0.0.1:{silent.getsockname()[1]}", readTimeOut=50)).error


def test_a_request_must_be_whole_and_http(tmp_path):
    assert "needs a uri and a method" in run(http(None)).error
    assert "failed" in run(http(tmp_path.as_uri())).error
