import subprocess
from pathlib import Path

import pytest

from testlib.ir import canonicalize_text, load_rewritable_module, map_values_by_name
from verifier.ir import instructions
from verifier.ir.attributes import ValueAttributes
from verifier.ir.instructions import GenericOperation, Operation, UnknownInst
from verifier.ir.parser.module import load_module, parse_module
from verifier.ir.printer import print_module
from verifier.ir.values import POISON, UNDEF
from verifier.ops.integer import OPS
from verifier.ops.op import FastMathFlag
from verifier.support.diagnostics import InputError

UNUSUAL_SYNTAX = (Path(__file__).parent / "unusual_syntax.ll").read_text()
EVERY_INSTRUCTION = (Path(__file__).parent / "every_instruction.ll").read_text()


@pytest.fixture(scope="module")
def module():
    return load_module(EVERY_INSTRUCTION)


@pytest.mark.parametrize("text", [UNUSUAL_SYNTAX, EVERY_INSTRUCTION], ids=["unusual", "every"])
def test_printer_reproduces_canonical_text(text):
    assert canonicalize_text(text).endswith(print_module(load_module(text)))


@pytest.mark.parametrize("op", [op for op in OPS.values() if op.llvm_name], ids=str)
def test_every_operation_is_printed_and_read_back(op):
    module = load_module("define void @f(i1 %c, i16 %t, i32 %u, ptr %p) {\nstore i1 0, ptr %p\nret void\n}")
    (function,) = module.functions
    values = dict(zip((1, "T", "U"), function.arguments, strict=False))
    results = [values[slot].width for slot in op.result_types]
    function.insert_instruction(
        Operation(op, op.flags, results, tuple(values[s] for s in op.operand_types)),
        function.list_instructions()[0],
    )
    node = load_rewritable_module(print_module(module)).functions[0].list_instructions()[0]
    assert (node.op, node.flags, [result.width for result in node.results]) == (op, op.flags, results)


@pytest.mark.parametrize("text", [UNUSUAL_SYNTAX, EVERY_INSTRUCTION], ids=["unusual", "every"])
def test_integer_only_parsing_keeps_every_operation_and_integer_attribute(text):
    partial_module = parse_module(text)
    for complete, partial in zip(load_module(text).functions, partial_module.functions, strict=True):
        partial_module.materialize_function(partial, is_integer_only=True)
        for expected, actual in zip(complete.list_instructions(), partial.list_instructions(), strict=True):
            assert actual.op is expected.op
            assert not expected.width or actual.value_attributes == expected.value_attributes
    assert canonicalize_text(text).endswith(print_module(partial_module))


def test_only_instructions_without_a_class_are_unknown(module):
    parsed = [instruction for function in module.functions for instruction in function.list_instructions()]
    unknown_opcodes = {instruction.opcode for instruction in parsed if isinstance(instruction, UnknownInst)}
    assert unknown_opcodes == {"invoke", "landingpad", "resume"}
    leaf_classes = {
        member
        for member in vars(instructions).values()
        if isinstance(member, type)
        and issubclass(member, instructions.Instruction)
        and not member.__subclasses__()
    }
    assert leaf_classes - set(map(type, parsed)) == {instructions.DebugRecord}


def test_function_header_is_parsed(module):
    function = module.find_function("variadic")
    assert (function.qualifiers, function.convention, function.is_variadic) == (
        ("linkonce_odr", "hidden"),
        "win64cc",
        True,
    )
    assert function.return_attributes.value_attributes == ValueAttributes(
        is_noundef=True, ranges=(((-1, 8),),)
    )
    assert function.attributes.strings == {"flag": "", "target-cpu": "generic"}
    assert (function.attributes.get_value("memory"), function.attributes.get_integer("alignstack")) == (
        "argmem: read",
        8,
    )
    assert function.clauses == {
        "unnamed_addr": "",
        "section": '"text"',
        "comdat": "($group)",
        "align": "16",
        "prefix": "i8 7",
    }
    assert function.metadata[0].node.operands == ["function_entry_count", 3]
    (argument,) = function.arguments
    assert argument.attributes.get_value("byval").member_types[1].is_packed
    assert argument.value_attributes == ValueAttributes(
        alignment=8
    )  # The string "noundef" is not the attribute.
    assert "noalias" in module.find_function("allocate").return_attributes


def test_global_variables_are_parsed(module):
    table, counter, nested, other = map(module.find_global_variable, module.global_variable_names)
    assert (table.kind, table.alignment, [byte.const for byte in table.initializer.elements]) == (
        "constant",
        2,
        [97, 0, 92],
    )
    assert (counter.address_space, counter.initializer, counter.qualifiers) == (
        1,
        None,
        ("external", "thread_local"),
    )
    address = nested.initializer.elements[1].elements[1].expression
    assert (address.is_inbounds, address.operands[0].symbol, nested.clauses) == (True, "table", ("section",))
    assert (other.kind, other.initializer.symbol, module.comdats) == ("alias", "variadic", {"group": "any"})


def test_memory_instructions_are_parsed(module):
    function = module.find_function("memory")
    values = map_values_by_name(function)
    member, byte = values["%member"], values["%byte"]
    assert (member.source_type.text, member.is_inbounds, member.is_nusw, member.is_nuw) == (
        "%pair",
        True,
        True,
        True,
    )
    assert values["%lanes"].type.text == "<2 x ptr>"
    assert values["%pointer"].value_attributes == ValueAttributes(
        is_noundef=True, is_nonnull=True, alignment=16
    )
    assert (byte.is_volatile, byte.ordering, byte.sync_scope) == (True, "acquire", "agent")
    assert byte.value_attributes.ranges == (((0, 2), (16, 18)),)
    assert values["%old"].type.text == "i64"  # from its use
    assume = next(
        call for call in function.list_instructions() if getattr(call, "callee_name", "") == "llvm.assume"
    )
    assert assume.list_bundle_operands() == [("align", (values["%p"], values["%new"])), ("cold", ())]
    assert values["%count"].arguments == (values["%slot"], byte)


def test_float_constants_have_their_own_bit_patterns(module):
    values = map_values_by_name(module.find_function("floats"))
    assert values["%sum"].operands[1].bits == 0x7FA00000  # a signalling NaN
    assert values["%chosen"].operands[2].bits == 0x3F800000
    assert values["%scaled"].operands[1].bits == 0xC004 << 48
    assert [element.bits for element in values["%product"].operands[1].elements] == [0x3C00] * 2
    assert values["%product"].fast_math == FastMathFlag.NSZ | FastMathFlag.ARCP
    assert (values["%is_less"].predicate, values["%is_less"].type.text) == ("olt", "<2 x i1>")


@pytest.mark.parametrize(
    ("constant", "expected_bits"),
    [
        pytest.param("fp128 0xL00000000000000013FFF000000000000", 0x3FFF << 112 | 1, id="fp128 above 1"),
        pytest.param("float 0xFFF0000000000000", 0xFF800000, id="negative infinity"),
    ],
)
def test_hexadecimal_float_constants_are_decoded(constant, expected_bits):
    variable = load_module(f"@g = global {constant}").find_global_variable("g")
    assert variable.initializer.bits == expected_bits


def test_only_reachable_lanewise_integer_operations_are_matchable(module):
    values = map_values_by_name(module.find_function("vectors")) | map_values_by_name(
        module.find_function("control")
    )
    for name in ("%whole", "%doubled", "%wider", "%narrow", "%frozen", "%self"):
        assert isinstance(values[name], GenericOperation) and values[name].op is None
    assert (values["%count"].op.name, values["%count"].lanes, values["%next"].op.name) == ("ctlz", 2, "add")
    assert [element.shape for element in values["%inserted"].operands[0].elements[1:3]] == [POISON, UNDEF]


def test_blocks_have_one_predecessor_for_each_edge(module):
    function = module.find_function("control")
    entry, first, second, cleanup, _, dead = function.blocks
    assert (entry.successors, first.successors) == ((first, second, second), (second, cleanup))
    assert (second.predecessors, dead.predecessors) == ([entry, entry, first, second], [])
    assert second.list_phis()[0].get_incoming_value(second).name == "%next"


@pytest.mark.parametrize("depth", [60, 900])
def test_deeply_nested_type_and_constant_pass_through(depth):
    type = "[1 x " * depth + "i8" + "]" * depth
    constant = "getelementptr (i8, ptr " * depth + "@f" + ", i64 ptrtoint (ptr @f to i64))" * depth
    text = f"""define i8 @f({type} %array) {{
      %byte = extractvalue {type} %array{", 0" * depth}
      store i8 %byte, ptr {constant}
      ret i8 %byte
    }}"""
    assert canonicalize_text(text).endswith(print_module(load_module(text)))


def test_range_bound_with_thousands_of_digits_passes_through():
    bound = "9" * 5000
    text = f"""define i20000 @f(ptr %p) {{
      %a = load i20000, ptr %p, !range !0
      %b = call range(i20000 0, {bound}) i20000 @f(ptr %p)
      ret i20000 %b
    }}
    !0 = !{{i20000 0, i20000 {bound}}}"""
    assert print_module(load_module(text)).count(bound) == 2


def test_every_instruction_has_the_users_line():
    lines = UNUSUAL_SYNTAX.split("\n")
    for function in load_module(UNUSUAL_SYNTAX, "in.ll").functions:
        assert lines[function.get_span().line - 1].startswith("define")
        for node in function.list_instructions():
            start = f"{node.name} = " if node.name else node.opcode
            assert lines[function.get_span(node).line - 1].strip().startswith(start)


@pytest.mark.parametrize(
    ("body", "message"),
    [("%r = addd i8 1, 2", "expected instruction"), ("%r = add i8 %r, 2", "own value"), ("\0", "NUL")],
)
@pytest.mark.parametrize(
    "flags", ["", '!llvm.module.flags = !{!0}\n!0 = !{i32 2, !"Debug Info Version", i32 3}']
)
def test_errors_have_a_line(body, message, flags):
    with pytest.raises(InputError, match=message) as caught:
        load_module(f"; comment\ndefine i8 @f() {{\n  {body}\n  ret i8 0\n}}\n{flags}", "in.ll")
    assert (caught.value.span.file, caught.value.span.line) == ("in.ll", 3)


def test_debug_records_round_trip(llvm):
    program = "int f(int a, unsigned b) { int s = 0; while (b--) { int t = a * 3; s += t >> 1; } return s; }"
    command = [llvm("clang"), "-xc", "-O1", "-g", "-S", "-emit-llvm", "-o", "-", "-"]
    text = subprocess.run(command, input=program, capture_output=True, text=True, check=True).stdout
    assert "#dbg_value" in text
    assert canonicalize_text(print_module(load_module(text))) == canonicalize_text(text)
