"""Block identifiers, and what their structure says about aliasing.

An identifier is a constant, an opaque term, or an `ite` of identifiers. A local block, which the function allocates,
is named only by its constant. So an opaque term (an argument, initial memory, the result of a call) stands for a block
of the caller or a global. Use `select_block` for a pointer that may also be to a local block.
"""

from collections.abc import Callable, Iterable
from functools import cache

from verifier.symexec.values import BLOCK_ID_WIDTH
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term

FIRST_GLOBAL_ID = 1 << BLOCK_ID_WIDTH - 2
FIRST_STACK_ID = 2 * FIRST_GLOBAL_ID
FIRST_HEAP_ID = 3 * FIRST_GLOBAL_ID
#: The first of the heap blocks whose pointers are never captured.
FIRST_PRIVATE_HEAP_ID = FIRST_HEAP_ID + FIRST_GLOBAL_ID // 2
#: Stands for any block that is not local, where only the address is known.
ANY_NONLOCAL_BLOCK = t.var("any nonlocal block", BLOCK_ID_WIDTH)


def fold_block_id[T](block_id: Term, map_leaf: Callable[[Term], T], select: Callable[[Term, T, T], T]) -> T:
    """`map_leaf` of each alternative of `block_id`, joined by `select`."""
    if block_id.prim is not P.ITE:
        return map_leaf(block_id)

    @cache
    def fold_term(term: Term) -> T:
        if term.prim is not P.ITE:
            return map_leaf(term)
        return select(term.args[0], fold_term(term.args[1]), fold_term(term.args[2]))

    return fold_term(block_id)


def check_block_id(block_id: Term, predicate: Callable[[Term], bool]) -> Term:
    """The condition under which `block_id` is an alternative that satisfies `predicate`."""
    return fold_block_id(block_id, lambda leaf: TRUE if predicate(leaf) else FALSE, t.ite)


def _is_local_leaf(leaf: Term) -> bool:
    return leaf.prim is P.CONST and leaf.value >= FIRST_STACK_ID


def is_local_block(block_id: Term) -> Term:
    return check_block_id(block_id, _is_local_leaf)


def is_stack_block(block_id: Term) -> Term:
    return check_block_id(block_id, lambda leaf: _is_local_leaf(leaf) and leaf.value < FIRST_HEAP_ID)


def is_private_block(block_id: Term) -> Term:
    """Whether the caller can never access the block."""
    return check_block_id(
        block_id,
        lambda leaf: _is_local_leaf(leaf) and not FIRST_HEAP_ID <= leaf.value < FIRST_PRIVATE_HEAP_ID,
    )


def is_same_block(first: Term, second: Term) -> Term:
    def compare_leaves(a: Term, b: Term) -> Term:
        return FALSE if a is not b and (_is_local_leaf(a) or _is_local_leaf(b)) else t.eq(a, b)

    return fold_block_id(first, lambda a: fold_block_id(second, lambda b: compare_leaves(a, b), t.ite), t.ite)


def is_given_local_block(block_id: Term, local_id: Term) -> Term:
    return check_block_id(block_id, lambda leaf: leaf is local_id)


def may_share_block(first: Term, second: Term) -> Term:
    """False only where the identifiers name different blocks. Otherwise the addresses decide aliasing."""

    def are_compatible(a: Term, b: Term) -> bool:
        return a is b or not (a.prim is b.prim is P.CONST or _is_local_leaf(a) or _is_local_leaf(b))

    if first is second:
        return TRUE
    return fold_block_id(first, lambda a: check_block_id(second, lambda b: are_compatible(a, b)), t.ite)


def select_block(opaque_id: Term, local_ids: Iterable[Term]) -> Term:
    """An arbitrary identifier: one of `local_ids`, or else the nonlocal block `opaque_id`."""
    block_id, selector = opaque_id, t.create_application("local block selector", BLOCK_ID_WIDTH, (opaque_id,))
    for local_id in local_ids:
        block_id = t.ite(t.eq(selector, local_id), local_id, block_id)
    return block_id


def _list_summands(term: Term) -> list[Term]:
    """Only the outermost sums are split, so that shared subterms cannot make the list long."""
    summands, worklist = [], [term]
    for item in worklist:
        if item.prim is P.ADD and len(worklist) < 16:
            worklist += item.args
        else:
            summands.append(item)
    return summands


def subtract_addresses(first: Term, second: Term) -> Term:
    """`first - second`, without the summands that both have, and with its constant outermost."""
    added, subtracted, constant = list[Term](), _list_summands(second), 0
    for summand in _list_summands(first):
        if summand.prim is P.CONST:
            constant += summand.value
        elif summand in subtracted:
            subtracted.remove(summand)
        else:
            added.append(summand)
    difference = first.coerce_operand(0)
    for summand in sorted(added, key=lambda term: term.structural_hash):
        difference += summand
    for summand in sorted(subtracted, key=lambda term: term.structural_hash):
        base, offset = d.split_offset(summand)
        difference, constant = difference - base, constant - offset
    return difference + constant


def is_overlapping(first: Term, first_size: Term, second: Term, second_size: Term) -> Term:
    """Whether the ranges at the addresses `first` and `second` have a byte in common."""
    starts_in_first = t.ult(subtract_addresses(second, first), first_size)
    starts_in_second = t.ult(subtract_addresses(first, second), second_size)
    return d.ne(first_size, 0) & d.ne(second_size, 0) & (starts_in_first | starts_in_second)
