from contextlib import closing

import pytest

from verifier.support.disk_cache import DiskCache


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch):
    monkeypatch.setenv("VERIFIER_CACHE_DIR", str(tmp_path))
    return tmp_path / "test.sqlite"


def write_values(**values):
    with closing(DiskCache("test", "namespace", 2)) as cache:
        for key, value in values.items():
            cache.write_value(key, value)


def read_values(*keys, namespace="namespace"):
    with closing(DiskCache("test", namespace, 2)) as cache:
        return [cache.read_value(key) for key in keys]


def test_oldest_rows_are_evicted():
    write_values(a=b"1", b=b"2", c=b"3")
    assert read_values("a", "b", "c") == [None, b"2", b"3"]


def test_namespaces_share_no_keys():
    write_values(a=b"1")
    assert read_values("a", namespace="other") == [None]


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: data.replace(b"original", b"modified"),
        lambda data: data[:4096] + b"\xff" * (len(data) - 4096),
        lambda data: b"not a database" * 100,
    ],
)
def test_corrupt_database_misses_and_recovers(database, corrupt):
    write_values(a=b"original")
    database.write_bytes(corrupt(database.read_bytes()))
    assert read_values("a") == [None]
    write_values(a=b"new")
    assert read_values("a") == [b"new"]
