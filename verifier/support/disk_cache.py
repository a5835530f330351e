"""A key-value cache in SQLite. A database that is missing, read-only, locked or corrupt only causes misses."""

import os
import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from zlib import crc32

from verifier.support.files import get_cache_directory

_BATCH_SIZE = 50


class DiskCache:
    """The keys of `namespace` in `<name>.sqlite`, which keeps the `max_rows` latest rows of all namespaces.

    Processes may share the file, and a fork may use the object. Each row has a checksum of its key and value.
    """

    def __init__(self, name: str, namespace: str, max_rows: int) -> None:
        self._path = get_cache_directory() / f"{name}.sqlite"
        self._namespace = namespace
        self._max_rows = max_rows
        self._pending_rows: list[tuple[bytes, bytes, int]] = []
        self._connections: dict[int, sqlite3.Connection | None] = {}  # by process id

    def read_value(self, key: str) -> bytes | None:
        digest = self._hash_key(key)
        with self._handle_errors():
            if connection := self._get_connection():
                row = connection.execute(
                    "select value, checksum from entries where key = ?", (digest,)
                ).fetchone()
                if row and isinstance(row[0], bytes) and crc32(row[0], crc32(digest)) == row[1]:
                    return row[0]
        return None

    def write_value(self, key: str, value: bytes) -> None:
        """Buffers the row until a batch is full or `flush_writes` is called."""
        digest = self._hash_key(key)
        self._pending_rows.append((digest, value, crc32(value, crc32(digest))))
        if len(self._pending_rows) >= _BATCH_SIZE:
            self.flush_writes()

    def flush_writes(self) -> None:
        rows, self._pending_rows = self._pending_rows, []
        with self._handle_errors():
            if rows and (connection := self._get_connection()):
                with connection:
                    connection.executemany("insert or replace into entries values (?, ?, ?)", rows)
                    connection.execute(
                        "delete from entries where rowid <= last_insert_rowid() - ?", (self._max_rows,)
                    )

    def close(self) -> None:
        self.flush_writes()
        self._close_connection()

    def _hash_key(self, key: str) -> bytes:
        return blake2b(f"{self._namespace}\0{key}".encode(errors="surrogatepass"), digest_size=20).digest()

    def _get_connection(self) -> sqlite3.Connection | None:
        """The connection of this process, or None if the first attempt to open it failed."""
        if (pid := os.getpid()) not in self._connections:
            self._connections[pid] = None
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            connection = sqlite3.connect(self._path, timeout=1, check_same_thread=False)
            weakref.finalize(self, connection.close)
            connection.execute("pragma synchronous = off")
            connection.execute(
                "create table if not exists entries (key blob primary key, value blob, checksum)"
            )
            self._connections[pid] = connection
        return self._connections[pid]

    def _close_connection(self) -> None:
        if connection := self._connections.pop(os.getpid(), None):
            connection.close()

    @contextmanager
    def _handle_errors(self) -> Iterator[None]:
        """Suppresses errors. A corrupt file is deleted, so the next operation creates a new one."""
        try:
            yield
        except OSError, sqlite3.OperationalError:
            pass
        except sqlite3.DatabaseError:
            with suppress(OSError):
                self._path.unlink()
                self._close_connection()
