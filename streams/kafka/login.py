"""A connection's TLS and SASL, as aiokafka takes them."""

import asyncio
from typing import Any

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from trimtab.wire.kafka import KafkaConnection, NoToken, TokenSource


def login_options(connection: KafkaConnection) -> dict[str, Any]:
    options = connection.security()
    if connection.tokens:
        options["sasl_oauth_token_provider"] = _Tokens(connection.tokens)
    return options


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, source: TokenSource) -> None:
        self._source = source

    async def token(self) -> str:
        try:
            return await asyncio.to_thread(self._source.token)
        except NoToken as error:  # as an error that the clients retry
            raise KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return dict(self._source.extensions)
