"""Compiled rules on disk: those prebuilt as package data, or else those in the disk cache."""

import pickle
from collections.abc import Mapping
from functools import cached_property
from hashlib import blake2b
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from zlib import crc32

from verifier.rewrite.compiled_rule import CompiledRule
from verifier.support.files import get_data_directory, write_file_atomically
lazy from verifier.support.disk_cache import DiskCache

PREBUILT_DIRECTORY = "matchers"
_CHECKSUM_BYTES = 4
_MAX_CACHED_ROOTS = 10_000


class MatcherCache:
    """The compiled rules of one stage for one target, by root opcode.

    The package has them all in one file. The disk cache has a row for each root that a run has compiled.
    """

    def __init__(self, fingerprint: str, stage: str, target_name: str) -> None:
        self._key = blake2b(
            repr((fingerprint, MAGIC_NUMBER, stage, target_name)).encode(), digest_size=16
        ).digest()
        self._prebuilt_path = Path(PREBUILT_DIRECTORY, f"{stage}-{target_name}")

    def read_rules(self, root_opcode: str) -> list[CompiledRule] | None:
        if self._prebuilt is not None and root_opcode not in self._prebuilt:
            return []
        data = (
            self._disk_cache.read_value(root_opcode)
            if self._prebuilt is None
            else self._prebuilt[root_opcode]
        )
        return None if data is None else pickle.loads(data)

    def write_rules(self, root_opcode: str, rules: list[CompiledRule]) -> None:
        self._disk_cache.write_value(root_opcode, pickle.dumps(rules))
        self._disk_cache.flush_writes()

    def write_prebuilt(self, package_root: Path, rules: Mapping[str, list[CompiledRule]]) -> None:
        """Writes the rules of every root, for a package whose data directory will be `package_root`."""
        data = pickle.dumps({root_opcode: pickle.dumps(compiled) for root_opcode, compiled in rules.items()})
        path = package_root / self._prebuilt_path
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file_atomically(path, self._compute_checksum(data) + data)

    def _compute_checksum(self, data: bytes | memoryview) -> bytes:
        """Covers the key too, so a file that was built from other rules or by another Python is a miss."""
        return crc32(data, crc32(self._key)).to_bytes(_CHECKSUM_BYTES)

    @cached_property
    def _prebuilt(self) -> dict[str, bytes] | None:
        try:
            content = memoryview((get_data_directory() / self._prebuilt_path).read_bytes())
        except OSError:
            return None
        checksum, data = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return pickle.loads(data) if checksum == self._compute_checksum(data) else None

    @cached_property
    def _disk_cache(self) -> DiskCache:
        return DiskCache("matchers", self._key.hex(), _MAX_CACHED_ROOTS)
