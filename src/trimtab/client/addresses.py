"""From an address to the transport that serves it."""

from collections.abc import Callable

from trimtab.client.extras import needs_extra
from trimtab.client.proxy import Proxy
from trimtab.client.transport import Transport


def choose_transport(
    url: str, env: str | None, token: str | None, proxy: str | None = None
) -> Callable[[], Transport]:
    """Check the address now, and give a way to make one transport in each process.

    The imports happen here, in the caller's thread: a fork during an import in the background
    would leave the child with half a module.
    """
    scheme = url.strip().partition("://")[0]
    if scheme in ("http", "https"):
        from trimtab.client.http import Endpoint, HttpTransport

        endpoint = Endpoint.parse(url, token, Proxy.parse(proxy) if proxy else None)
        return lambda: HttpTransport(endpoint)
    if scheme in ("kafka", "kafka+tls"):
        if proxy:
            raise ValueError("a proxy works only with an http:// or https:// address")
        with needs_extra("kafka"):
            from trimtab.client.kafka import KafkaTransport
            from trimtab.wire.kafka import KafkaConnection
            from trimtab.wire.topics import Topics

        connection, topics = KafkaConnection.parse(url), Topics(env)
        return lambda: KafkaTransport(connection, topics)
    raise ValueError("the address must begin with kafka://, kafka+tls://, http:// or https://")
