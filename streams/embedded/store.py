"""The embedded runtime's SQLite file: the log, the engine's state, and past outputs."""

import fcntl
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, TypeAlias

from trimtab.streams.service.runtime import Unavailable

FILE_NAME = "trimtab.db"
FORMAT = 1
PAGE_RECORDS = 1000
PAGE_BYTES = 4 << 20
PRUNED_AT_ONCE = 200_000  # records; bounds how long appends wait after a long stop
PAST_ROWS = 40_000  # of each kind; bounds the file, and the time that a start takes

_SCHEMA = f"""
BEGIN;
CREATE TABLE log (offset INTEGER PRIMARY KEY, arrival REAL NOT NULL, record BLOB NOT NULL);
CREATE TABLE state (key TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE past (kind TEXT NOT NULL, expires REAL NOT NULL, body BLOB NOT NULL);
CREATE INDEX past_by_expiry ON past (kind, expires);
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT);
PRAGMA user_version = {FORMAT};
COMMIT;
"""

Row: TypeAlias = tuple[int, float, bytes]  # offset, arrival, record


class Damaged(Unavailable):
    """The file is not as it was left, so what is written to it may not be there after a restart."""

    def __init__(self, path: Path, how: object) -> None:
        super().__init__(
            f"{path} is damaged: {how}. Stop the service and restore the folder from a backup, "
            "or move it aside to start afresh"
        )


class Past(NamedTuple):
    """An output that is kept so that the console has a history after a restart."""

    kind: str
    expires: float
    body: bytes


class Reader:
    """Never writes, so it is safe beside a running service, and on a file that is refused."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        uri = f"{self.path.absolute().as_uri()}?mode=ro"
        self._db = sqlite3.connect(uri, uri=True, check_same_thread=False)
        self.format: int = self._db.execute("PRAGMA user_version").fetchone()[0]
        if self.format > FORMAT:
            self.close()
            raise Unavailable(
                f"{self.path} has format {self.format}, and this release reads up to {FORMAT}; "
                "run the newer release that wrote it"
            )

    def close(self) -> None:
        self._db.close()

    def env(self) -> str | None:
        row = self._db.execute("SELECT value FROM meta WHERE key = 'env'").fetchone()
        return row[0] if row else None

    def state(self, part: str = "") -> dict[str, bytes]:
        """The keys that hold this `part`."""
        query = "SELECT key, value FROM state WHERE instr(CAST(key AS BLOB), ?)"
        return dict(self._db.execute(query, (part.encode(),)))

    def past(self) -> Iterator[bytes]:
        return (body for (body,) in self._db.execute("SELECT body FROM past ORDER BY rowid"))

    def pages(self, after: int = -1) -> Iterator[list[Row]]:
        """The log as it stands. No read is held open between pages, which would grow the WAL."""
        (last,) = self._db.execute("SELECT max(offset) FROM log").fetchone()
        query = "SELECT * FROM log WHERE offset > ? AND offset <= ? ORDER BY offset LIMIT ?"
        while True:
            page, size = [], 0
            with closing(self._db.execute(query, (after, last, PAGE_RECORDS))) as rows:
                for row in rows:
                    page.append(row)
                    if (size := size + len(row[2])) >= PAGE_BYTES:
                        break
            if not page:
                return
            yield page
            after = page[-1][0]


class Writer:
    """Each method is one durable transaction. Raises sqlite3.Error or Damaged."""

    def __init__(self, folder: Path, env: str | None) -> None:
        self._path = path = folder / FILE_NAME
        if not path.exists():
            _create(path)
        self._db = sqlite3.connect(path, check_same_thread=False)
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = FULL")
        self._db.execute(f"PRAGMA journal_size_limit = {16 << 20}")
        if not self._db.execute("PRAGMA user_version").fetchone()[0]:
            self._db.executescript(_SCHEMA)
        if env:
            with self._db:
                self._db.execute("INSERT OR IGNORE INTO meta VALUES ('env', ?)", (env,))
        self._db.execute("SELECT max(offset) FROM log").fetchall()  # opens the journal
        self._files = {each: each.stat() for each in (path, _journal(path))}

    def close(self) -> None:
        self._db.close()

    def append(self, rows: Sequence[Row]) -> None:
        with self._transaction():
            self._db.executemany("INSERT INTO log VALUES (?, ?, ?)", rows)

    def checkpoint(
        self,
        writes: Mapping[str, bytes | None],
        past: Sequence[Past],
        dropped: Callable[[bytes], bool] | None = None,
    ) -> None:
        """`dropped` picks, by its body, what is to go from the past."""
        with self._transaction():
            for key, value in writes.items():
                if value is None:
                    self._db.execute("DELETE FROM state WHERE key = ?", (key,))
                else:
                    self._db.execute("REPLACE INTO state VALUES (?, ?)", (key, value))
            self._db.executemany("INSERT INTO past VALUES (?, ?, ?)", past)
            if dropped:
                self._db.create_function("dropped", 1, dropped)
                self._db.execute("DELETE FROM past WHERE dropped(body)")

    def prune(self, now: float, retention: float, checkpointed: int) -> None:
        """Drop what has expired. A record that no checkpoint covers stays, however old."""
        with self._transaction():
            for (kind,) in self._db.execute("SELECT DISTINCT kind FROM past").fetchall():
                self._db.execute("DELETE FROM past WHERE kind = ? AND expires < ?", (kind, now))
                self._db.execute(
                    "DELETE FROM past WHERE rowid IN (SELECT rowid FROM past WHERE kind = ?"
                    " ORDER BY expires DESC LIMIT -1 OFFSET ?)",
                    (kind, PAST_ROWS),
                )
            self._db.execute(
                "DELETE FROM log WHERE offset < (SELECT offset FROM log WHERE arrival >= ?"
                " OR offset >= min(?, (SELECT min(offset) FROM log) + ?) ORDER BY offset LIMIT 1)",
                (now - retention, checkpointed, PRUNED_AT_ONCE),
            )

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._check_files()
        with self._db:
            yield
        self._check_files()

    def _check_files(self) -> None:
        """SQLite goes on writing to a file that was deleted or cut, and reports success."""
        for path, before in self._files.items():
            try:
                now = self._files[path] = path.stat()
            except OSError as error:
                raise Damaged(self._path, f"{path.name}: {error.strerror}") from None
            if not os.path.samestat(now, before):
                raise Damaged(self._path, f"{path.name} was replaced while in use")
            if path == self._path and now.st_size < before.st_size:  # its journal may shrink
                raise Damaged(path, f"it was cut from {before.st_size} to {now.st_size} bytes")


def is_new(folder: Path) -> bool:
    """Raises Damaged for a file that SQLite would take for a new one."""
    path = folder / FILE_NAME
    if not path.exists():
        if _journal(path).exists():
            raise Damaged(path, "it is missing, and only its journal is left")
        return True
    if not path.stat().st_size:
        raise Damaged(path, "it is empty")
    return False


def _create(path: Path) -> None:
    """Under another name, so that a crash leaves no empty file."""
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as database:
        database.executescript(_SCHEMA)
    draft.rename(path)


def _journal(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


def claim(folder: Path) -> int:
    """Lock `folder` for this process, until the descriptor returned is closed."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise Unavailable(f"another `trimtab serve` is using {folder}") from None
    return descriptor
