"""Names the rules of several pairs, and generalises the pairs in worker processes."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, count
from pathlib import Path

from verifier.inference.generalization.generalizer import generalize_pair
from verifier.support.imports import import_eagerly
from verifier.verification.batch import run_batch
from verifier.verification.functions.pairing import Pair
from verifier.verification.result import Options, Result, Verdict


def _choose_rule_names(pairs: Sequence[Pair]) -> list[str]:
    """`@src_fold` gives `fold`. `@src` and `@src2` take the name of their file. The names are distinct."""
    names: dict[str, None] = {}
    for pair in pairs:
        suffix = pair.name.replace("src", "", 1).strip("_.-")
        stem = Path(pair.file).stem if pair.file.endswith(".ll") else "fold"
        name = suffix if suffix[:1].isalpha() else f"{stem}-{suffix}"
        name = re.sub(r"[^\w.]+|_", "-", name, flags=re.ASCII).strip("-") or "fold"
        candidates = chain([name], (f"{name}-{number}" for number in count(2)))
        names[next(candidate for candidate in candidates if candidate not in names)] = None
    return list(names)


def _generalize_named_pair(options: Options, named_pair: tuple[Pair, str]) -> Result:
    return generalize_pair(*named_pair, options)


def generalize_all(
    pairs: Sequence[Pair],
    options: Options,
    job_count: int,
    on_result: Callable[[Result], None] = lambda result: None,
) -> list[Result]:
    """Return one result per pair, in order."""
    with import_eagerly():  # The workers inherit the modules, so no job's timeout pays for them.
        _ = generalize_pair
    jobs = list(zip(pairs, _choose_rule_names(pairs), strict=True))
    base_results = [Result(name, pair.file, pair.first_line, Verdict.UNKNOWN) for pair, name in jobs]
    generalize = partial(_generalize_named_pair, options)
    return run_batch(generalize, jobs, base_results, job_count, options.timeout, on_result)
