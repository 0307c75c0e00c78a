"""An HTTP server on the loopback address, whose answers a test makes up."""

import json
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


@contextmanager
def serve(answer):
    """Yield its address. ``answer(request)`` gives a status, JSON or its text, and headers; or None, to hang up."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.json = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            if reply := answer(self):
                with suppress(ConnectionError):  # the client may have given up
                    self.reply(*reply)

        do_POST = do_PATCH = do_GET

        def reply(self, status, body, headers=None):
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
