"""A first guess at the source's choice for each use of undef: the target's choice at the corresponding use.

The uses below a result form a tree. A rewrite changes a small part of it, and the values on the frontier of that
part are equal on both sides, which evaluation on random inputs detects. A bad guess costs only time.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from verifier.smt.equivalence.simulation import create_random_simulator
from verifier.symexec.state import State
from verifier.terms.term import Term, const
from verifier.verification.functions.execution import PairExecution


@dataclass(eq=False)
class _UseNode:
    signature: object
    children: dict[object, _UseNode] = field(default_factory=dict)
    variables: list[Term] = field(default_factory=list)

    def iterate_nodes(self) -> Iterator[_UseNode]:
        """This node and its descendants, breadth first."""
        queue = [self]
        for node in queue:
            yield node
            queue += node.children.values()

    def iterate_frontier(self, shared_signatures: Collection[object]) -> Iterator[_UseNode]:
        """The nearest descendants whose values the other side has too."""
        for node in self.children.values():
            is_shared = node.signature in shared_signatures
            yield from (node,) if is_shared else node.iterate_frontier(shared_signatures)


def compute_value_signatures(plain: PairExecution) -> list[dict[str, int]]:
    """For the source and the target, a hash of each named value at random inputs. `plain` has no undef inputs."""
    points = create_random_simulator(32)
    return [
        {
            value.name: hash(tuple(points[lane.bits] for lane in result.lanes))
            for value, result in state.values.items()
            if value.name
        }
        for state in (plain.source, plain.target)
    ]


def _build_use_tree(state: State, signatures: dict[str, int], variables: Sequence[Term]) -> _UseNode:
    assert state.return_value
    roles = dict.fromkeys(state.nondeterminism.frozen_variables, "frozen")
    roles |= dict.fromkeys(state.memory.undef_variables, "stored")
    roles |= dict.fromkeys(state.return_value.undef_variables, "returned")
    root = _UseNode("root")
    copy_counts = Counter[object]()
    for variable in variables:
        role, origin = roles.get(variable, "checked"), state.nondeterminism.origins[variable]
        node = root.children.setdefault(role, _UseNode(role))
        # Two stores or calls that use one value have the same path, but are separate uses.
        copy_index = copy_counts[role, origin]
        copy_counts[role, origin] += isinstance(origin.input, tuple)
        for use in reversed(origin.uses):
            node = node.children.setdefault((use, copy_index), _UseNode(signatures.get(use[0], use)))
        node.variables.append(variable)
    return root


def match_undef_variables(
    execution: PairExecution,
    signatures: Sequence[dict[str, int]],
    source_variables: Sequence[Term],
    target_variables: Sequence[Term],
) -> dict[Term, Term]:
    guess: dict[Term, Term] = {}
    source_origins, target_origins = (
        execution.source.nondeterminism.origins,
        execution.target.nondeterminism.origins,
    )

    def match_nodes(source: _UseNode, target: _UseNode) -> None:
        nearest = {node.signature: node for node in reversed(list(target.iterate_nodes()))}
        counterparts = defaultdict(list)
        for node in target.iterate_frontier({node.signature for node in source.iterate_nodes()}):
            counterparts[node.signature].append(node)
        match_counts = Counter[object]()
        for node in source.iterate_frontier(nearest):
            is_same_value = node.signature == target.signature
            options = [target] if is_same_value else counterparts[node.signature] or [nearest[node.signature]]
            match_nodes(node, options[min(match_counts[node.signature], len(options) - 1)])
            match_counts[node.signature] += 1
        unmatched = [
            variable
            for node in source.iterate_nodes()
            for variable in node.variables
            if variable not in guess
        ]
        offered = (
            [variable for node in target.iterate_nodes() for variable in node.variables] if unmatched else []
        )
        kind_counts = Counter((source_origins[variable].input, variable.width) for variable in unmatched)
        for variable in unmatched:
            kind = source_origins[variable].input, variable.width
            if similar := [other for other in offered if (target_origins[other].input, other.width) == kind]:
                is_uniform = isinstance(kind[0], tuple) and kind_counts[kind] != len(similar)
                guess[variable] = similar[0 if is_uniform else min(match_counts[kind], len(similar) - 1)]
                match_counts[kind] += 1

    match_nodes(
        _build_use_tree(execution.source, signatures[0], source_variables),
        _build_use_tree(execution.target, signatures[1], target_variables),
    )
    return {variable: guess.get(variable, const(0, variable.width)) for variable in source_variables}
