"""The processes under test, and each way of disturbing them."""

import contextlib
import random
import time
from collections.abc import Callable
from pathlib import Path

from kafka.admin import ConfigResource

from benchmarks.faults.traffic import CONFIG, SECRET
from tests.support.alertmanager import Pager
from tests.support.kafka import Brokers, admin, read_topic
from tests.support.processes import wait_until
from tests.support.service import Served
from trimtab.streams.kafka.driver import SESSION_SECONDS
from trimtab.wire.topics import Topics

PARTITIONS = 6
ANSWER_SECONDS = 1.0  # in which Alertmanager reads the receiver's answer, and notes it
BROKER_SETTINGS = {"log.cleaner.backoff.ms": "500"}  # so that a forced compaction comes at once
_EAGER_COMPACTION = {"segment.ms": "1000", "min.cleanable.dirty.ratio": "0"}


class Rig(contextlib.ExitStack):
    """Two or three workers. One that exits by itself fails the run."""

    def __init__(self, brokers: Brokers, pager: Pager, folder: Path, seed: int) -> None:
        super().__init__()
        self.brokers, self.pager, self.topics = brokers, pager, Topics()
        self.workers: list[Served] = []
        self._folder, self._random = folder, random.Random(seed)
        self._made = 0
        self.cut_off: set[int] = set()  # notifications, by place, that a stop came straight after
        self.faults: dict[str, dict[str, Callable[[], None]]] = {
            "workers": {
                "kill a worker": self._kill,
                "freeze a worker": self._freeze,
                "add or remove a worker": self._resize,
            },
            "brokers": {"restart a broker": self._restart_broker, "compact": self._compact},
            "pager": {
                "restart Alertmanager": self._restart_alertmanager,
                "stall Alertmanager": self._stall_alertmanager,
            },
        }
        if len(brokers.nodes) > 1:
            self.faults["brokers"]["freeze a broker"] = self._freeze_broker

    def add_worker(self) -> None:
        self._made += 1
        flags = "--partitions", PARTITIONS, "--alertmanager", self.pager.url
        folder = self._folder / f"worker-{self._made}"
        worker = Served(
            folder,
            *flags,
            config=CONFIG,
            kafka=self.brokers.address,
            variables={"TRIMTAB_OPERATOR_TOKEN": SECRET},
        )
        self.workers.append(self.enter_context(worker).start(ready=False))

    def wait_until_ready(self) -> None:
        for worker in self.workers:
            worker.wait_for(lambda w=worker: w.request("/readyz").status == 200, "readiness", 300)

    def wait_until_healed(self, target: str) -> None:
        if target == "workers":
            self.wait_until_ready()
        elif target == "brokers":
            self.brokers.wait_until_whole(self.topics.events)

    def check_alive(self) -> None:
        for worker in self.workers:
            assert worker.child.running(), f"a worker exited:\n{worker.child.output()}"

    def _kill(self) -> None:
        self.check_alive()
        worker = self._random.choice(self.workers)
        worker.child.kill()
        worker.start(ready=False)

    def _freeze(self) -> None:
        """For long enough that the group gives its partitions away, and the others move on."""
        worker = self._random.choice(self.workers)
        worker.child.freeze()
        time.sleep(SESSION_SECONDS + self._random.uniform(1, 6))
        worker.child.thaw()

    def _resize(self) -> None:
        self.check_alive()
        if len(self.workers) < 3:
            self.add_worker()
        else:
            self.workers.pop(self._random.randrange(3)).child.stop()

    def _restart_broker(self) -> None:
        broker = self._random.choice(list(self.brokers.nodes.values()))
        broker.stop(kill=self._random.random() < 0.5)
        broker.start()

    def _freeze_broker(self) -> None:
        """Mostly for long enough that the others replace it."""
        self.brokers.freeze(node := self._random.choice(list(self.brokers.nodes)))
        time.sleep(self._random.uniform(5, 16))
        self.brokers.thaw(node)

    def _restart_alertmanager(self) -> None:
        """Politely: killed, it forgets whom it has paged, and repeats pages by itself.

        Even so it abandons a notification whose answer it has not yet read, and sends it again.
        """
        notifications = self.pager.webhook.received
        answered = len(notifications)
        time.sleep(ANSWER_SECONDS)
        self.pager.process.terminate()
        self.pager.process.wait()
        time.sleep(self._random.uniform(0.5, 3))
        self.cut_off.update(range(answered, len(notifications)))
        self.pager.start()

    def _stall_alertmanager(self) -> None:
        self.pager.freeze()
        time.sleep(self._random.uniform(2, 12))
        self.pager.thaw()

    def _compact(self) -> None:
        """Returns once both topics have lost records, which shows that compaction ran."""
        self.brokers.wait_until_whole(self.topics.changelog)
        names = self.topics.changelog, self.topics.control
        before = {name: self._offsets(name) for name in names}
        with admin(self.brokers.address) as client:
            client.alter_configs([ConfigResource("topic", n, _EAGER_COMPACTION) for n in names])
            for name in names:
                wait_until(lambda n=name: before[n] - self._offsets(n), f"{name} to shrink", 300, 1)
            client.reset_configs([ConfigResource("topic", n, [*_EAGER_COMPACTION]) for n in names])

    def _offsets(self, topic: str) -> set[tuple[int, int]]:
        return {(r.partition, r.offset) for r in read_topic(self.brokers.address, topic)}
