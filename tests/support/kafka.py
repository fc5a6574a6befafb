"""A real Apache Kafka for tests. They share one broker, and each uses its own `--env`."""

import contextlib
import os
import uuid

import pytest

from tests.support.processes import missing
from trimtab.streams.kafka.broker import LocalBroker, MissingToolError


@contextlib.contextmanager
def local_broker(**options):
    """A broker of the test's own, to restart or to configure."""
    with contextlib.ExitStack() as stack:
        try:
            broker = stack.enter_context(LocalBroker(**options))
        except MissingToolError as error:
            missing(str(error))
        yield broker


@pytest.fixture(scope="session")
def kafka():
    """The broker's `host:port`. TRIMTAB_TEST_KAFKA names one that is already running."""
    if address := os.environ.get("TRIMTAB_TEST_KAFKA"):
        yield address
    else:
        with local_broker() as broker:
            yield broker.address


@pytest.fixture
def kafka_env():
    """A name for `--env` that no other test uses."""
    return f"t{uuid.uuid4().hex[:10]}"
