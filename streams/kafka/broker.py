"""A one-node Apache Kafka on loopback, run from its Maven artifacts, for trials and tests."""

import base64
import contextlib
import hashlib
import logging
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Mapping
from pathlib import Path

from trimtab.streams.local.servers import LocalServer, free_port

log = logging.getLogger(__name__)

_POM = Path(__file__).with_name("pom.xml")
_OLDEST_JAVA = 17
_START_SECONDS = 180  # a few seconds are usual; this is for a machine under heavy load
_STOP_SECONDS = 30
_STARTED = b"Kafka Server started"
_JVM_FLAGS = (
    "-Xmx512m",
    "-XX:+UseSerialGC",  # with the next: a quick start matters more here than peak throughput
    "-XX:TieredStopAtLevel=1",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",  # says when it has started
)
_ONE_NODE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    "group.initial.rebalance.delay.ms": "0",
    "log.cleaner.dedupe.buffer.size": str(16 << 20),  # the default takes a quarter of the heap
    # A topic made by the first producer to arrive would have the wrong settings.
    "auto.create.topics.enable": "false",
}


class BrokerError(Exception):
    """The local broker could not be started."""


class MissingToolError(BrokerError):
    """Java, Maven or Kafka's jars cannot be had. The message says what to install."""


class LocalBroker(LocalServer):
    """Runs the broker as a child process. `stop` then `start` is a restart on the same data.

    Without `data`, its files go in a temporary folder that leaving the `with` block removes.
    `settings` are broker properties that override the defaults. Brokers that are to form a cluster
    share a `cluster` id. `variables` add to its environment, where CLASSPATH names any plugins.
    """

    def __init__(
        self,
        port: int | None = None,
        data: Path | None = None,
        settings: Mapping[str, str] | None = None,
        *,
        cluster: uuid.UUID | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._temporary = data is None
        self._data = (data or Path(tempfile.mkdtemp(prefix="trimtab-kafka-"))).resolve()
        self._settings, self._variables = settings or {}, variables or {}
        self._cluster = cluster or uuid.uuid4()
        self.process: subprocess.Popen[bytes] | None = None
        self._log_file = self._data / "kafka.log"

    def __exit__(self, *_: object) -> None:
        self.stop(kill=self._temporary)
        if self._temporary:
            shutil.rmtree(self._data, ignore_errors=True)

    def start(self) -> None:
        """Raises BrokerError or OSError."""
        java = [_java(), *_JVM_FLAGS]  # first, since Maven needs it too
        classes = filter(None, [str(jars() / "*"), self._variables.get("CLASSPATH")])
        java += ["-cp", os.pathsep.join(classes)]
        _require_free(self.port)
        properties = self._write_properties()
        if not (self._data / "logs" / "meta.properties").exists():
            _format_storage(java, properties, self._cluster)
        with self._log_file.open("wb") as output:
            self.process = subprocess.Popen(
                [*java, "kafka.Kafka", str(properties)],
                cwd=self._data,
                env={**os.environ, **self._variables},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        deadline = time.monotonic() + _START_SECONDS
        while _STARTED not in self._log_file.read_bytes():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise BrokerError(f"Kafka did not start:\n{self.log_tail()}")
            time.sleep(0.05)

    def wait(self) -> int:
        """Block until the broker exits, and give its exit code."""
        return self.process.wait() if self.process else 0

    def stop(self, *, kill: bool = False) -> None:
        if (process := self.process) is None:
            return
        if not kill:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
        process.kill()
        process.wait()
        self.process = None

    def log_tail(self) -> str:
        return _tail(self._log_file.read_text(errors="replace"))

    def _write_properties(self) -> Path:
        controller = f"127.0.0.1:{free_port()}"
        settings = {
            **_ONE_NODE,
            "listeners": f"CLIENT://{self.address},CONTROLLER://{controller}",
            "inter.broker.listener.name": "CLIENT",
            "listener.security.protocol.map": "CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": "logs",  # Java runs in the data folder, so no path needs escaping
            **self._settings,
        }
        self._data.mkdir(parents=True, exist_ok=True)
        path = self._data / "server.properties"
        path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        return path


def jars() -> Path:
    """The folder of Kafka's jars, fetched into the user's cache on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trimtab"
    folder = cache / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        _fetch(folder)
    return folder


def _fetch(folder: Path) -> None:
    """Fetch beside `folder` and rename, so that a concurrent start never sees half of the jars."""
    if (maven := shutil.which("mvn")) is None:
        raise MissingToolError(
            "Maven is needed once, to fetch Kafka. Install it: "
            "`apt install maven` or `brew install maven`."
        )
    log.info("Fetching Apache Kafka with Maven (about 45 MB, once) into %s", folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        shutil.copy(_POM, scratch)
        goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=jars"]
        if failure := _failure_of([maven, "--batch-mode", "--quiet", *goal], Path(scratch)):
            raise MissingToolError(
                f"Maven could not fetch Kafka. Check its network and settings:\n{failure}"
            )
        try:
            Path(scratch, "jars").rename(folder)
        except OSError:
            if not folder.exists():  # otherwise another process finished first
                raise


def _java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = (home and shutil.which("java", path=Path(home, "bin"))) or shutil.which("java")
    if java is None or _java_release(java) < _OLDEST_JAVA:
        raise MissingToolError(
            f"Kafka needs Java {_OLDEST_JAVA} or later, and Maven to fetch it. Install them: "
            "`apt install default-jre-headless maven` or `brew install openjdk maven`."
        )
    return java


def _java_release(java: str) -> int:
    """Zero for the `java` that macOS has even without Java."""
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    return int(match[1]) if (match := re.search(r'version "(\d+)', banner)) else 0


def _require_free(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise BrokerError(f"Cannot listen on port {port}: {error.strerror}") from None


def _format_storage(java: list[str], properties: Path, identity: uuid.UUID) -> None:
    cluster = base64.urlsafe_b64encode(identity.bytes).decode().rstrip("=")
    tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", "-c", str(properties)]
    if failure := _failure_of([*java, *tool], properties.parent):
        raise BrokerError(f"Kafka could not format its storage:\n{failure}")


def _failure_of(command: list[str], cwd: Path) -> str | None:
    """Run a command. If it fails, give the end of what it printed."""
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace")
    if done.returncode == 0:
        return None
    return _tail(done.stdout + done.stderr) or f"exit code {done.returncode}"


def _tail(text: str) -> str:
    """The last lines of a Java program's output, without its stack frames."""
    lines = [line for line in text.splitlines() if not line.lstrip().startswith("at ")]
    return "\n".join(lines[-12:])
