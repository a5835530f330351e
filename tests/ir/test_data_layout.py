import llvmlite.binding as llvm
import pytest
from hypothesis import given, settings, strategies

from verifier.ir.data_layout import UnsizedTypeError, parse_data_layout
from verifier.ir.parser.module import parse_module
from verifier.ir.types import StructType

LAYOUTS = [
    "",
    "E-p:32:32-i64:64-f64:32-v128:64-a:32",
    "e-m:e-p270:32:32-p271:32:32-i64:64-i128:128-f80:128-n8:16:32:64-S128",
    "e-p:64:64-p1:64:64:64:32-p3:32:32-p7:160:256:256:32-i64:64-v16:16-v24:32-v48:64-v96:128-A5-G1-ni:7",
]
SCALARS = strategies.sampled_from(
    ["half", "bfloat", "float", "double", "x86_fp80", "fp128", "ptr", "ptr addrspace(3)", "ptr addrspace(7)"]
) | strategies.integers(1, 200).map("i{}".format)
TYPES = strategies.recursive(
    SCALARS | strategies.builds("<{} x {}>".format, strategies.integers(1, 5), SCALARS),
    lambda members: (
        strategies.builds("[{} x {}]".format, strategies.integers(0, 3), members)
        | strategies.builds(
            str.format,
            strategies.sampled_from(["{{ {} }}", "<{{ {} }}>"]),
            strategies.lists(members, max_size=4).map(", ".join),
        )
    ),
    max_leaves=8,
)


def parse_type(text):
    return parse_module(f"@g = external global {text}").find_global_variable("g").value_type


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(strategies.sampled_from(LAYOUTS), TYPES)
def test_sizes_alignments_and_offsets_agree_with_llvm(layout_text, type_text):
    layout, type = parse_data_layout(layout_text), parse_type(type_text)
    target_data = llvm.create_target_data(layout_text)
    llvm_module = llvm.parse_assembly(f"@g = external global {type_text}")
    llvm_type = llvm_module.get_global_variable("g").global_value_type
    assert type.text == str(llvm_type)
    assert layout.get_alloc_size(type) == target_data.get_abi_size(llvm_type)
    assert layout.get_alignment(type) == target_data.get_abi_alignment(llvm_type)
    if isinstance(type, StructType):
        expected = tuple(
            target_data.get_element_offset(llvm_type, index) for index in range(len(type.member_types))
        )
        assert layout.get_struct_layout(type).member_offsets == expected


def test_pointer_layouts_and_byte_order():
    layout = parse_data_layout(LAYOUTS[3])
    assert [layout.get_pointer_layout(space) for space in (1, 7, 9)] == [
        (64, 8, 32),
        (160, 32, 32),
        (64, 8, 64),
    ]
    assert layout.non_integral_address_spaces == {7}
    assert [parse_data_layout(text).is_big_endian for text in LAYOUTS] == [False, True, False, False]


@pytest.mark.parametrize(
    ("width", "expected_alignment"), [(8, 1), (9, 2), (16, 2), (17, 4), (32, 4), (65, 8)]
)
def test_integer_has_alignment_of_narrowest_listed_width_that_fits(width, expected_alignment):
    assert parse_data_layout("i64:64").get_alignment(parse_type(f"i{width}")) == expected_alignment


def test_struct_store_size_includes_tail_padding():
    assert parse_data_layout("").get_store_size(parse_type("{ i32, i8 }")) == 8


def test_scalable_vector_has_no_size():
    type = parse_module("declare void @f(<vscale x 2 x i8>)").find_function("f").arguments[0].type
    with pytest.raises(UnsizedTypeError, match="vscale"):
        parse_data_layout("").get_store_size(type)
