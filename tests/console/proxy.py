"""A reverse proxy that serves a service under a path prefix, as an ingress does."""

import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PREFIX = "/ops/trimtab"


class Forwarder(BaseHTTPRequestHandler):
    def forward(self):
        if not self.path.startswith(f"{PREFIX}/"):
            self.server.strays.append(self.path)
            self.send_error(404)
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, port = self.path.removeprefix(PREFIX), self.server.target
        try:
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, 60)) as service:
                service.request(self.command, path, body or None, dict(self.headers))
                answer = service.getresponse()
                content = answer.read()
        except (OSError, http.client.HTTPException):
            self.send_error(502)
            return
        self.send_response_only(answer.status)
        for header in answer.getheaders():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = forward

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def proxy():
    """Set `target` to a port. `strays` are the requests that left the prefix out."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Forwarder) as server:
        server.url, server.strays = f"http://127.0.0.1:{server.server_port}{PREFIX}", []
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()
