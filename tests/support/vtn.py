"""An OpenADR 3 server on loopback: client credentials, and events in pages."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.website import Website

LOGIN = {"clientId": "site-7", "clientSecret": "s3cret &="}


class Vtn(Website):
    def __init__(self, *events):
        self.events, self.logins, self.polls = list(events), [], []
        self.token, self.status, self.page_size = "s3cret-1", 200, 50
        vtn = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                form = dict(
                    parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode())
                )
                vtn.logins.append((self.path, form))
                given = [form.get(key) for key in ("grant_type", "client_id", "client_secret")]
                if given != ["client_credentials", *LOGIN.values()]:
                    return self.reply(400, {"error": "invalid_client", "got": form})
                return self.reply(200, {"access_token": vtn.token, "token_type": "Bearer"})

            def do_GET(self):
                url = urlsplit(self.path)
                vtn.polls.append(query := dict(parse_qsl(url.query)))
                if url.path != "/events" or int(query["limit"]) > 50:
                    return self.reply(400, {})
                if self.headers["Authorization"] != f"Bearer {vtn.token}":
                    return self.reply(401, {})
                size = min(int(query["limit"]), vtn.page_size)
                return self.reply(vtn.status, vtn.events[int(query["skip"]) :][:size])

            def reply(self, status, body):
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
