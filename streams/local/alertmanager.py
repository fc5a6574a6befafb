"""A real Alertmanager on loopback, and a receiver for its pages, for the demo and for tests."""

import contextlib
import json
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

from trimtab.streams.local.servers import LocalServer, free_port

INSTALL = "Alertmanager is needed. Install it: `apt install prometheus-alertmanager`."
_START_SECONDS = 60  # a fraction of one is usual; this is for a machine under heavy load


def program() -> str | None:
    return shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")


class Webhook:
    """`notifications` and their alerts, in `received`, are in Alertmanager's own form."""

    def __init__(self) -> None:
        self.received: list[dict[str, Any]] = []
        self.notifications: list[dict[str, Any]] = []
        received, notifications = self.received, self.notifications

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"]))
                notifications.append(notification := json.loads(body))
                received.extend(notification["alerts"])
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_: Any) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class LocalAlertmanager(LocalServer):
    """Passes alerts on to `receiver` within a second, unless `routes` or `inhibitions` say not to.

    `stop` then `start` is a restart.
    """

    def __init__(
        self,
        receiver: str,
        flags: Sequence[str] = (),
        routes: Sequence[object] = (),
        inhibitions: Sequence[object] = (),
    ) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process: subprocess.Popen[bytes] | None = None
        self._flags = flags
        self._folder = Path(tempfile.mkdtemp(prefix="trimtab-alertmanager-"))
        route = {"receiver": "all", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
        receivers = [{"name": "all", "webhook_configs": [{"url": receiver, "send_resolved": True}]}]
        routing = {"route": route | {"routes": routes}, "inhibit_rules": inhibitions}
        config = json.dumps(routing | {"receivers": receivers})
        (self._folder / "alertmanager.yml").write_text(config)

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self._folder, ignore_errors=True)

    def start(self) -> None:
        """Raises OSError."""
        if (path := program()) is None:
            raise FileNotFoundError(INSTALL)
        flags = ["--config.file=alertmanager.yml", "--storage.path=data", *self._flags]
        flags += [f"--web.listen-address=127.0.0.1:{self.port}", "--cluster.listen-address="]
        log_file = self._folder / "log"
        with log_file.open("wb") as output:
            self.process = subprocess.Popen(
                [path, *flags], cwd=self._folder, stdout=output, stderr=output
            )
        deadline = time.monotonic() + _START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.05)
        raise OSError(f"Alertmanager did not start:\n{log_file.read_text(errors='replace')}")

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
