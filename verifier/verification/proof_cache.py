"""Caches proofs across runs. A missing, read-only, locked or corrupt cache affects only the run time."""

import json
from dataclasses import astuple, replace
from functools import cache
from hashlib import blake2b
from importlib.util import find_spec
from pathlib import Path

import verifier
from verifier.dsl.lexer import RuleText
from verifier.support.disk_cache import DiskCache
from verifier.support.files import hash_files
from verifier.verification.proved_rule import ProofScope
from verifier.verification.result import Options, Result, Verdict, WidthKind, WidthRange
lazy from verifier.verification.functions.pairing import Pair

_MAX_ROWS = 200_000


def _compute_digest(*parts: str) -> str:
    return blake2b("\0".join(parts).encode(), digest_size=20).hexdigest()


@cache
def _compute_prover_fingerprint() -> str:
    """Return a digest of this package's source (type inference, semantics and provers) and the Z3 release."""
    z3_spec = find_spec("z3")
    assert z3_spec and z3_spec.origin
    z3_directory = Path(z3_spec.origin).parent
    libraries = [f"{path.name} {path.stat().st_size}" for path in sorted(z3_directory.glob("lib/*"))]
    releases = sorted(path.name for path in z3_directory.parent.glob("z3_solver-*"))
    return _compute_digest(
        hash_files(sorted(Path(verifier.__file__).parent.rglob("*.py"))), *libraries, *releases
    )


def open_result_cache(purpose: str) -> DiskCache:
    """Open the cache for results of this version of the provers. Each `purpose` has its own key space."""
    return DiskCache("proofs", _compute_digest(_compute_prover_fingerprint(), purpose), _MAX_ROWS)


class ProofCache:
    """Stores only `proved` verdicts."""

    def __init__(self, options: Options) -> None:
        self._disk_cache = open_result_cache(repr(replace(options, timeout=0)))
        self.close = self._disk_cache.close

    def load_result(self, text: RuleText | Pair) -> Result | None:
        digest = text.digest
        serialized_proof = None if text.error else self._disk_cache.read_value(digest)
        if serialized_proof is None:
            return None
        relation, (kind, range_widths, minimum), warnings, widths, frozen, method, exclusive, formats = (
            json.loads(serialized_proof)
        )
        scope = ProofScope(widths and tuple(widths), tuple(frozen), method, tuple(exclusive), tuple(formats))
        return Result(
            text.name,
            text.file,
            text.first_line,
            Verdict.PROVED,
            scope,
            relation=relation,
            digest=digest,
            cached=True,
            width_range=WidthRange(WidthKind(kind), tuple(range_widths), minimum),
            warnings=tuple(warnings),
        )

    def store_result(self, result: Result) -> None:
        if result.coverage and result.digest and result.relation != "unknown" and not result.general:
            proof_fields = [result.relation, result.width_range, result.warnings, *astuple(result.coverage)]
            self._disk_cache.write_value(result.digest, json.dumps(proof_fields).encode())
