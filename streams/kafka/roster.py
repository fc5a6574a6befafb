"""Which brokers answer, so that a silent one costs no more than a dead one.

A broker that is frozen, or cut off, refuses nothing. Each client would wait out its whole timeout
for each request to it, long after Kafka has chosen other leaders. Shorter timeouts would not do:
joining a group rightly takes that long.
"""

import asyncio
import contextlib
import logging
import time
import weakref
from collections.abc import AsyncIterator

from aiokafka import AIOKafkaClient, errors
from aiokafka.conn import AIOKafkaConnection, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from trimtab.streams.kafka import internals
from trimtab.streams.kafka.internals import Address
from trimtab.streams.kafka.login import login_options
from trimtab.wire.kafka import KafkaConnection, NoToken

log = logging.getLogger(__name__)

_ASK_SECONDS = 2.0  # between two questions to one broker
_SILENT_SECONDS = 4  # with those, under the 9 s that Kafka takes to replace a broker
_FORGET_SECONDS = 600.0  # after the cluster last listed a broker; no client recalls it by then


class Roster:
    def __init__(self, connection: KafkaConnection) -> None:
        self._connection = connection
        self._configured = [_address(server) for server in connection.servers]
        self._answering: set[Address] = set()
        self._silent: set[Address] = set()
        self._listed: dict[Address, float] = {}  # when the cluster last named each broker
        self._clients: weakref.WeakKeyDictionary[AIOKafkaClient, asyncio.AbstractEventLoop]
        self._clients = weakref.WeakKeyDictionary()

    def servers(self) -> list[str]:
        """For a new client to start from."""
        addresses = sorted(self._answering) or self._configured
        return [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in addresses]

    def protect(self, client: AIOKafkaClient) -> None:
        """Call it on the client's own event loop."""
        internals.shun(client, self._silent)
        self._clients[client] = asyncio.get_running_loop()

    async def knock(self, seconds: float) -> str | None:
        """Why no broker lets us in, if none does. The clients hide the cause."""

        async def try_one(address: Address) -> str | None:
            try:
                async with asyncio.timeout(seconds):
                    with contextlib.closing(await self._connect(address)) as connection:
                        await self._check_token(connection)
            except (errors.KafkaError, OSError) as error:
                self._answering.discard(address)
                return str(error) or "no answer"
            self._answering.add(address)
            return None

        causes = []
        tries = [asyncio.create_task(try_one(a)) for a in {*self._configured, *self._answering}]
        try:
            for finished in asyncio.as_completed(tries):
                if (cause := await finished) is None:
                    return None
                causes.append(cause)
        finally:
            for each in tries:
                each.cancel()
        return "; ".join(dict.fromkeys(causes))

    async def run(self) -> None:
        watching: dict[Address, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                lately = time.monotonic() - _FORGET_SECONDS
                self._listed = {each: at for each, at in self._listed.items() if at > lately}
                wanted = {*self._configured, *self._listed}
                for address in wanted - watching.keys():
                    watching[address] = tasks.create_task(self._watch(address))
                for address in watching.keys() - wanted:
                    watching.pop(address).cancel()
                    self._silent.discard(address)
                await asyncio.sleep(_ASK_SECONDS)

    async def _watch(self, address: Address) -> None:
        while True:
            try:
                async with self._expecting_answer(address):
                    connection = await self._connect(address)
                with contextlib.closing(connection):
                    while True:
                        async with self._expecting_answer(address):
                            brokers = (await connection.send(MetadataRequest([]))).brokers
                        self._note_answer(address, [(host, port) for _, host, port, *_ in brokers])
                        await asyncio.sleep(_ASK_SECONDS)
            except TimeoutError:
                continue
            except (errors.KafkaError, OSError):  # the clients see a refusal for themselves
                self._answering.discard(address)
                self._silent.discard(address)
                await asyncio.sleep(_ASK_SECONDS)

    @contextlib.asynccontextmanager
    async def _expecting_answer(self, address: Address) -> AsyncIterator[None]:
        async def count_silence() -> None:
            for _ in range(_SILENT_SECONDS):  # so that a long pause of our own counts as one second
                await asyncio.sleep(1)
            self._note_silence(address)

        counting = asyncio.create_task(count_silence())
        try:
            yield
        finally:
            counting.cancel()

    def _note_answer(self, address: Address, brokers: list[Address]) -> None:
        if address in self._silent:
            log.info("Broker %s:%d answers again", *address)
        self._silent.discard(address)
        self._answering.add(address)
        self._listed |= dict.fromkeys(brokers, time.monotonic())

    def _note_silence(self, address: Address) -> None:
        if address not in self._silent:
            log.warning("Broker %s:%d does not answer; going on without it", *address)
        self._silent.add(address)
        self._answering.discard(address)
        for client, loop in list(self._clients.items()):
            if not loop.is_closed():
                loop.call_soon_threadsafe(internals.hang_up, client, address)

    async def _check_token(self, connection: AIOKafkaConnection) -> None:
        """aiokafka takes a refusal for a success. The broker then tells it nothing."""
        if tokens := self._connection.tokens:
            with contextlib.suppress(errors.KafkaConnectionError):
                if (await connection.send(MetadataRequest([]))).brokers:
                    return
            raise NoToken(f"the broker did not accept the token from {tokens.name}")

    async def _connect(self, address: Address) -> AIOKafkaConnection:
        return await create_conn(*address, client_id="trimtab", **login_options(self._connection))


def _address(server: str) -> Address:
    host, _, port = server.rpartition(":")
    return host.strip("[]"), int(port)
