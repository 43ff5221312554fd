"""People's tokens, and the webhook on loopback at which the API server looks them up."""

import json
import secrets
import threading
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import yaml


class People:
    """It answers from threads, so that a caller may block the event loop while it uses a token."""

    def __init__(self) -> None:
        self._users: dict[str, dict[str, Any]] = {}
        self._server: ThreadingHTTPServer | None = None

    def issue(self, name: str, groups: Iterable[str]) -> str:
        token = secrets.token_urlsafe()
        self._users[token] = {"username": name, "groups": list(groups)}
        return token

    def start(self, config: Path) -> None:
        """Serve, and write the file that tells the API server where."""
        users = self._users

        class Review(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                user = users.get(review.pop("spec")["token"])
                review["status"] = {"authenticated": bool(user), "user": user or {}}
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(review).encode())

            def log_message(self, *_: object) -> None:
                pass

        self._server = server = ThreadingHTTPServer(("127.0.0.1", 0), Review)
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        cluster = {"server": f"http://127.0.0.1:{server.server_port}"}
        webhook = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "people",
            "clusters": [{"name": "people", "cluster": cluster}],
            "contexts": [{"name": "people", "context": {"cluster": "people"}}],
        }
        config.write_text(yaml.safe_dump(webhook))

    def stop(self) -> None:
        if server := self._server:
            self._server = None
            server.shutdown()
            server.server_close()
