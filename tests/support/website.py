"""An HTTP server on loopback that says what a test tells it to, and remembers who asked."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Website:
    def __init__(self, body=""):
        self.requests = []  # (path with query, headers)
        self.answer(body)
        website = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                website.requests.append((self.path, self.headers))
                status, headers, content = website._reply
                with suppress(ConnectionError):
                    self.send_response(status)
                    for name, value in headers.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(content)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}"

    def answer(self, body, status=200, headers=None):
        """Text is served as Prometheus metrics, bytes as they are, and anything else as JSON."""
        is_text = isinstance(body, str)
        kind = "text/plain; version=0.0.4" if is_text else "application/json"
        content = (
            body if isinstance(body, bytes) else (body if is_text else json.dumps(body)).encode()
        )
        self._reply = status, {"Content-Type": kind, **(headers or {})}, content

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def exporter_config(website):
    """For `start_prometheus(config=...)`: the series keep the `instance` labels that they have."""
    targets = [{"targets": [website.address]}]
    return {
        "scrape_configs": [{"job_name": "all", "honor_labels": True, "static_configs": targets}]
    }
