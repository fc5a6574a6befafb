"""Every private part of kafka-python that the client leans on.

`tests/client/test_kafka_internals.py` fails when a new version drops one.
"""

import atexit
from typing import Any


def construct(kind: Any, shared: dict[str, Any], **options: Any) -> Any:
    """A constructor that cannot reach the broker leaves its thread and sockets open.

    They belong to its network client, whose class only `DEFAULT_CONFIG` names.
    """
    opened = []

    def network(**config: Any) -> Any:
        opened.append(kind.DEFAULT_CONFIG["kafka_client"](**config))
        return opened[0]

    try:
        return kind(kafka_client=network, **shared, **options)
    except Exception:
        for client in opened:
            client.close()
        raise


def keep_open_at_exit(producer: Any) -> None:
    """Its own exit hook, `_cleanup`, would close it before the client's last flush."""
    atexit.unregister(producer._cleanup)


def abandon(producer: Any) -> None:
    """If anything is unsent, `close` raises before it has stopped the `_sender` thread."""
    try:
        producer.close(timeout=0)
    except Exception:
        producer._sender.force_close()
        producer._closed = True  # or its finaliser would try to flush again
