"""Evaluates terms on many samples at once. The signature of a term is its value at each sample."""

from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from zlib import crc32

from verifier.smt.outcome import Model
from verifier.smt.smtlib import get_concrete_width
from verifier.terms import primitives as P
from verifier.terms.term import Term

type Signature = tuple[int, ...]


def walk_unvisited(root: Term, visited: Container[Term]) -> Iterator[Term]:
    """Yield the subterms of `root` that are not in `visited`, in postorder.

    The caller must add each subterm to `visited` before requesting the next.
    """
    stack = [root]
    while stack:
        if stack[-1] in visited:
            stack.pop()
        elif pending_operands := [arg for arg in stack[-1].args if arg not in visited]:
            stack += pending_operands
        else:
            yield stack.pop()


class Simulator:
    """Maps a term to its signature. `generate_signature` is called once for each variable, on first use."""

    def __init__(self, sample_count: int, generate_signature: Callable[[Term], Sequence[int]]) -> None:
        self.sample_count = sample_count
        self._generate_signature = generate_signature
        self._signatures: dict[Term, Signature] = {}

    def __getitem__(self, root: Term) -> Signature:
        signatures = self._signatures
        if root not in signatures:
            for term in walk_unvisited(root, signatures):
                if term.prim is P.APPLY and (interpretation := P.INTERPRETATIONS.get(term.name)):
                    signatures[term] = tuple(
                        map(interpretation.evaluate, *[signatures[arg] for arg in term.args])
                    )
                elif term.prim is P.APPLY:  # A pseudorandom function, which `model` does not report.
                    rows = zip(*[signatures[arg] for arg in term.args], strict=True)
                    seed = crc32(term.name.encode())
                    signatures[term] = tuple(
                        [(hash((seed, *row)) >> 8) % (1 << get_concrete_width(term)) for row in rows]
                    )
                elif term.args:
                    operand_width = get_concrete_width(term.args[0])
                    fold = partial(
                        P.get_constant_folder(term.prim),
                        operand_width,
                        1 << operand_width - 1,
                        (1 << get_concrete_width(term)) - 1,
                    )
                    signatures[term] = tuple(map(fold, *[signatures[arg] for arg in term.args]))
                else:
                    signatures[term] = (
                        tuple(self._generate_signature(term))
                        if term.prim is P.VAR
                        else (term.value,) * self.sample_count
                    )
        return signatures[root]

    def find_satisfying_indices(self, facts: Sequence[Term]) -> list[int]:
        """Return the indices of the samples that satisfy all of `facts`."""
        rows = zip(*[self[fact] for fact in facts], range(1, self.sample_count + 1), strict=True)
        return [row[-1] - 1 for row in rows if all(row)]

    def select_samples(self, indices: Sequence[int]) -> Simulator:
        return Simulator(len(indices), lambda variable: [self[variable][index] for index in indices])

    def build_model(self, index: int) -> Model:
        return Model(
            {}, {term: signature[index] for term, signature in self._signatures.items() if term.prim is P.VAR}
        )
