"""Edits of a function. Each is checked by printing the result and having LLVM verify and parse it."""

import pytest

from testlib.ir import map_values_by_name
from verifier.ir.builder import IRBuilder
from verifier.ir.instructions import BranchInst
from verifier.ir.parser.module import load_module
from verifier.ir.printer import print_function

DIAMOND = """define i8 @f(i8 %x, i1 %c) {
entry:
  br i1 %c, label %left, label %right
left:
  %a = add i8 %x, 1
  %b = add i8 %a, 2
  br label %join
right:
  br label %join
join:
  %r = phi i8 [ %b, %left ], [ 0, %right ]
  ret i8 %r
}"""


@pytest.fixture
def function():
    return load_module(DIAMOND).functions[0]


def get_predecessor_names(function):
    """Also checks that the predecessors equal those of the printed function."""
    (reparsed,) = load_module(print_function(function)).functions
    actual, expected = (
        {
            block.name: sorted(predecessor.name for predecessor in block.predecessors)
            for block in version.blocks
        }
        for version in (function, reparsed)
    )
    assert actual == expected
    return actual


def test_split_block_moves_the_tail_and_updates_phis(function):
    values = map_values_by_name(function)
    tail = function.split_block(values["%b"], "%tail")
    predecessors = get_predecessor_names(function)
    assert (predecessors["%tail"], predecessors["%join"]) == (["%left"], ["%right", "%tail"])
    assert values["%r"].get_incoming_value(tail) is values["%b"]
    assert list(values["%a"].users) == [values["%b"]]


def test_erased_block_leaves_no_phi_operand_or_use(function):
    entry, left, right, _ = function.blocks
    values = map_values_by_name(function)
    function.set_terminator(entry, BranchInst((), [right]))
    function.erase_blocks({left})
    assert get_predecessor_names(function) == {"%entry": [], "%right": ["%entry"], "%join": ["%right"]}
    assert (values["%r"].incoming_blocks, values["%x"].users, values["%c"].users) == ((right,), {}, {})


def test_replace_successor_redirects_the_edge(function):
    _, left, _, join = function.blocks
    values = map_values_by_name(function)
    detour = function.add_block("%detour")
    function.replace_successor(left, join, detour)
    function.set_terminator(detour, BranchInst((), [join]))
    function.add_incoming_value(values["%r"], values["%a"], detour)
    assert get_predecessor_names(function)["%join"] == ["%detour", "%right"]
    assert "phi i8 [ 0, %right ], [ %a, %detour ]" in print_function(function)
    assert not values["%b"].users


def test_successors_of_an_unknown_terminator_cannot_change():
    (function,) = load_module(
        "define void @f(ptr %p) {\nindirectbr ptr %p, [label %a]\na:\nret void\n}"
    ).functions
    with pytest.raises(ValueError, match="indirectbr"):
        function.replace_successor(*function.blocks, function.add_block())


def test_repeated_insertion_at_one_position_keeps_orders_ascending():
    (function,) = load_module("define i8 @f(i8 %x) {\nret i8 %x\n}").functions
    builder = IRBuilder(function, function.blocks[0].terminator)
    for _ in range(400):
        builder.create_op("freeze", 8, function.arguments[0])
    orders = [instruction.order for instruction in function.list_instructions()]
    assert orders == sorted(set(orders))


def test_copy_of_a_function_is_independent():
    module = load_module(DIAMOND)
    original_text = print_function(module.functions[0])
    copy = module.copy_function(module.functions[0])
    assert print_function(copy) == original_text
    copy.split_block(map_values_by_name(copy)["%b"])
    assert print_function(module.functions[0]) == original_text != print_function(copy)
