"""The client behind an HTTP proxy, which relays plain requests and tunnels TLS."""

import base64
import http.client
import select
import shutil
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from tests.support.processes import missing
from trimtab import connect


class Quiet(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def reply(self, body):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def note(self):
        self.server.seen.append((self.command, self.path, self.headers["Proxy-Authorization"]))

    def log_message(self, *_):
        pass


class Service(Quiet):
    def do_POST(self):
        self.note(), self.body()
        self.reply(b'{"accepted": 1}')


class Proxy(Quiet):
    def do_POST(self):
        self.note()
        target = urlsplit(self.path)
        onward = http.client.HTTPConnection(target.netloc)
        onward.request("POST", target.path, self.body())
        self.reply(onward.getresponse().read())
        onward.close()

    def do_CONNECT(self):
        self.note()
        self.close_connection = True
        with socket.create_connection(tuple(self.path.split(":"))) as onward:
            self.send_response(200)
            self.end_headers()
            other = {onward: self.connection, self.connection: onward}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65_536):
                other[ready].sendall(data)


@pytest.fixture
def start():
    servers = []

    def start(handler, tls=None):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), handler))
        server.seen, server.address = [], f"127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def tls(tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        missing("install openssl")
    pem = tmp_path / "service.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=service -addext"
    options = ["subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
    subprocess.run([*request.split(), *options], check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    return context


def send(url, **options):
    with connect(url, **options) as tab:
        tab.score(1.0, agent="support")
        assert tab.flush(60)


LOGIN = f"Basic {base64.b64encode(b'app:p@ss').decode()}"


def test_plain_requests_are_relayed(start):
    service, proxy = start(Service), start(Proxy)
    send(f"http://{service.address}/trimtab", proxy=f"http://app:p%40ss@{proxy.address}")
    assert proxy.seen == [("POST", f"http://{service.address}/trimtab/v1/events", LOGIN)]
    assert service.seen == [("POST", "/trimtab/v1/events", None)]


def test_tls_is_tunnelled_and_the_service_never_sees_the_proxys_password(start, tls):
    service, proxy = start(Service, tls), start(Proxy)
    send(f"https://{service.address}", proxy=f"app:p%40ss@{proxy.address}")
    assert proxy.seen == [("CONNECT", service.address, LOGIN)]
    assert service.seen == [("POST", "/v1/events", None)]


def test_the_environments_proxy_is_not_used(start, monkeypatch):
    service, proxy = start(Service), start(Proxy)
    for name in "http_proxy", "HTTP_PROXY", "ALL_PROXY":
        monkeypatch.setenv(name, f"http://{proxy.address}")
    send(f"http://{service.address}")
    assert (proxy.seen, len(service.seen)) == ([], 1)


@pytest.mark.parametrize(
    ("scheme", "proxy", "cause"),
    [
        ("http", "socks5://app:hunter2@127.0.0.1", "a proxy's address reads"),
        ("http", "http://app:hunter2", "a proxy's address reads"),
        ("kafka", "http://app:hunter2@127.0.0.1", "only with an http"),
    ],
)
def test_a_bad_proxy_is_named_and_its_password_is_not(nobody, scheme, proxy, cause):
    with pytest.raises(ValueError, match=cause) as raised:
        connect(nobody.replace("http", scheme), proxy=proxy)
    assert "hunter2" not in str(raised.value)
