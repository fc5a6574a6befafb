"""From an address to the transport that serves it."""

from collections.abc import Callable

from trimtab.client.transport import Transport


def choose_transport(url: str, env: str | None, token: str | None) -> Callable[[], Transport]:
    """Check the address now, and give a way to make one transport in each process.

    The imports happen here, in the caller's thread: a fork during an import in the background
    would leave the child with half a module.
    """
    scheme = url.strip().partition("://")[0]
    if scheme in ("http", "https"):
        from trimtab.client.http import Endpoint, HttpTransport

        endpoint = Endpoint.parse(url, token)
        return lambda: HttpTransport(endpoint)
    if scheme in ("kafka", "kafka+tls"):
        from trimtab.client.kafka import KafkaTransport
        from trimtab.wire.kafka import KafkaConnection
        from trimtab.wire.topics import Topics

        connection, topics = KafkaConnection.parse(url), Topics(env)
        return lambda: KafkaTransport(connection, topics)
    raise ValueError("the address must begin with kafka://, kafka+tls://, http:// or https://")
