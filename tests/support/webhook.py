"""A webhook on loopback that records what it is sent."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

SECRET = "T000/B000/s3cr3tpart"


class Webhook:
    """It answers with `statuses` in turn, then with 200. `texts` holds what it accepted."""

    def __init__(self):
        self.statuses, self.texts, self.requests = [], [], 0
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status = hook.statuses.pop(0) if hook.statuses else 200
                hook.requests += 1
                if status == 200:
                    hook.texts.append(body["text"])
                self.send_response(status)
                self.send_header("Location", self.path)
                if status == 429:
                    self.send_header("Retry-After", "120")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/services/{SECRET}"
        self.env = {"FARM_WEBHOOK": self.url, "no_proxy": "127.0.0.1"}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
