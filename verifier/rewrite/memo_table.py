"""A memoisation table for the rewriter's inner loops."""

from collections.abc import Callable


class MemoTable[Key, Computed](dict[Key, Computed]):
    """Caches the results of `compute`. It is read by subscript, which is faster than a call."""

    def __init__(self, compute: Callable[[Key], Computed]) -> None:
        self._compute = compute

    def __missing__(self, key: Key) -> Computed:
        value = self[key] = self._compute(key)
        return value
