"""What the servers that Trimtab starts on loopback, for trials and tests, have in common."""

import random
import socket
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Self


class LocalServer(ABC):
    """A `with` block starts it. One that fails to start is cleaned up too."""

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    @abstractmethod
    def __exit__(self, *_: object) -> None:
        """Stop it if it runs, and remove its temporary files."""

    @abstractmethod
    def start(self) -> None:
        """Return once it takes requests."""


def free_port() -> int:
    """Below the range that outgoing connections take theirs from, so that it stays free."""
    for port in random.SystemRandom().sample(range(20_000, 32_000), 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("No port on 127.0.0.1 is free.")
